"""Data sources: delimited files, DataFrames, and the MovieLens 100K that RecBole carries."""

from cfxkit import Components, hookimpl
from cfxkit_datasets.sources import MovieLens100K, Table


@hookimpl
def cfxkit_datasets() -> Components:
    return {"table": Table, "ml-100k": MovieLens100K}

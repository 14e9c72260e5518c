"""Data sources: files and folders as they are published or exported, DataFrames, and MovieLens by name."""

from cfxkit import Components, hookimpl
from cfxkit_datasets.movielens import DOWNLOADS, MovieLens100K
from cfxkit_datasets.sources import Table


@hookimpl
def cfxkit_datasets() -> Components:
    return {"table": Table, "ml-100k": MovieLens100K, **DOWNLOADS}

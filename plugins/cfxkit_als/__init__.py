"""Alternating least squares, through the `implicit` library."""

from cfxkit import Components, hookimpl
from cfxkit_als.als import Als


@hookimpl
def cfxkit_recommenders() -> Components:
    return {"als": Als}

"""Where torch works."""

import functools
from typing import Literal

from cfxkit.base.errors import InputError

DeviceChoice = Literal["cpu", "cuda", "auto"]


@functools.cache
def resolve_device(choice: DeviceChoice) -> str:
    """Each process decides for itself, so a worker with a GPU uses it."""
    if choice == "cpu":
        return choice
    import torch

    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError('device = "cuda", but torch finds no GPU. Use "auto" to fall back on the CPU.')
    return "cuda" if torch.cuda.is_available() else "cpu"

"""Arrays and JSON values together in one safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

# A tensor, because safetensors limits its metadata to 100 MB.
_TEXT = "text"


def pack(fields: Mapping[str, Any]) -> bytes:
    """NumPy arrays and JSON values by name, as a safetensors file."""
    arrays = {
        name: np.ascontiguousarray(value) for name, value in fields.items() if isinstance(value, np.ndarray)
    }
    rest = {name: value for name, value in fields.items() if name not in arrays}
    return safetensors.numpy.save(arrays | {_TEXT: np.frombuffer(json.dumps(rest).encode(), np.uint8)})


def unpack(source: Path | bytes) -> dict[str, Any]:
    """What `pack` was given, from its bytes or from a file that holds them."""
    if isinstance(source, bytes):
        arrays = safetensors.numpy.load(source)
    else:
        arrays = safetensors.numpy.load_file(source)
    return {**json.loads(arrays.pop(_TEXT).tobytes()), **arrays}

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
    arrays = {
        name: np.ascontiguousarray(value) for name, value in fields.items() if isinstance(value, np.ndarray)
    }
    rest = {name: value for name, value in fields.items() if name not in arrays}
    return safetensors.numpy.save(arrays | {_TEXT: np.frombuffer(json.dumps(rest).encode(), np.uint8)})


def unpack(path: Path) -> dict[str, Any]:
    arrays = safetensors.numpy.load_file(path)
    return {**json.loads(arrays.pop(_TEXT).tobytes()), **arrays}

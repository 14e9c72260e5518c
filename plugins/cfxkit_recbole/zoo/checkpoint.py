"""Reads RecBole's checkpoints, which are pickles, without running anything that they name.

Every name that such a file needs is answered with an inert stand-in from this module, and any other is
refused. Arrays are rebuilt from their bytes, so a checkpoint from a GPU opens too, and torch is not imported.
"""

import functools
import pickle
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from attrs import frozen

from cfxkit import Floats, InputError

_MOST_BYTES = 32 << 30
_DEEPEST_SETTING = 8
_STORAGES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "Long": "<i8",
    "Int": "<i4",
    "Byte": "u1",
    "Bool": "?",
}
_INERT = re.compile(
    r"recbole\.config\.configurator Config|recbole\.utils\.enum_type \w+|recbole\.model\.[\w.]+ \w+"
    r"|yaml\.loader \w+|torch (device|Size)|torch\.serialization _get_layout"
    r"|torch\._utils _rebuild_sparse_tensor"
    r"|scipy\.sparse\.[\w.]+ (csr|csc|coo|lil)_(matrix|array)|numpy (dtype|ndarray|matrix)"
    r"|numpy\._?core\.multiarray (_reconstruct|scalar)|(builtins|__builtin__) (getattr|set)|_codecs encode"
)


@frozen(eq=False)
class Checkpoint:
    settings: dict[str, Any]
    """Those of RecBole's that are plain values."""
    weights: dict[str, Floats]

    @property
    def model(self) -> str:
        return str(self.settings["model"])


class _Inert:
    """Remembers what it was called with and given, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Ordered(dict[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        """A state dict's version notes are of no use here."""


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], read_storage: Callable[[str], bytes]) -> None:
        super().__init__(file)
        self._read_storage = functools.cache(read_storage)

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.removesuffix("Storage") in _STORAGES:
            return _STORAGES[name.removesuffix("Storage")]
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: _tensor(storage, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if (module, name) == ("collections", "OrderedDict"):
            return type(name, (_Ordered,), {})
        if _INERT.fullmatch(f"{module} {name}"):
            return type(name, (_Inert,), {})
        raise pickle.UnpicklingError(f"it holds a foreign object, {module}.{name:.80}, which was not run")

    def persistent_load(self, pid: Any) -> Any:
        _, dtype, key, *_ = pid
        if dtype not in _STORAGES.values():
            raise pickle.UnpicklingError("it holds a tensor of an unknown type")
        return np.frombuffer(self._read_storage(key), dtype)


def read_checkpoint(path: Path) -> Checkpoint:
    return _read(path, path.stat().st_size, path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=1)
def _read(path: Path, *_version: int) -> Checkpoint:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
                raise ValueError(f"it is over {_MOST_BYTES >> 30} GB, the limit")
            (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(index) as file:
                content = _Unpickler(
                    file, lambda key: archive.read(f"{index.removesuffix('.pkl')}/{key}")
                ).load()
        if not isinstance(content, dict) or not isinstance(content.get("config"), _Inert):
            raise ValueError("it lacks RecBole's settings. For a bare torch model, use cfxkit.from_torch")
        settings = _plain(content["config"].state["final_config_dict"], _DEEPEST_SETTING)
        weights = {name: np.array(tensor, np.float32) for name, tensor in content["state_dict"].items()}
        if settings["model"] == "EASE":
            weights = {"item_similarity": _matrix(content["other_parameter"]["item_similarity"])}
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{path} cannot be opened as a RecBole checkpoint: {error}.") from None
    broken = [name for name, tensor in weights.items() if not np.isfinite(tensor).all()]
    if broken:
        raise InputError(f"{path}: {broken[0]} holds NaN or infinite values.")
    return Checkpoint(settings, weights)


def _tensor(storage: Any, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Any:
    """NumPy refuses a view that reaches outside the storage."""
    if type(storage) is not np.ndarray or np.prod(shape, dtype=float) > storage.size:
        raise pickle.UnpicklingError("it holds a tensor that is larger than its data")
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


def _matrix(array: _Inert) -> Floats:
    _, shape, dtype, by_columns, content = array.state
    values = np.frombuffer(content, {"f4": "<f4", "f8": "<f8"}[dtype.arguments[0]])
    return values.reshape(shape, order="F" if by_columns else "C").astype(np.float32, order="C")


def _plain(value: Any, depth: int) -> Any:
    """JSON's types, with None for all else."""
    if depth and isinstance(value, dict):
        return {str(key): _plain(entry, depth - 1) for key, entry in value.items()}
    if depth and isinstance(value, list | tuple):
        return [_plain(entry, depth - 1) for entry in value]
    return value if isinstance(value, str | int | float) else None

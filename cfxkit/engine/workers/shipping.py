"""What travels between a run and its workers. Large things go once, and are named from then on."""

import io
import pickle
import threading
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
from distributed import WorkerPlugin, get_worker

from cfxkit.base.errors import InputError
from cfxkit.engine.workers.allocator import reusing_memory
from cfxkit.pipeline.code import core_fingerprint

# Plugins need not be safe for threads, and torch has one random generator for a whole process.
_ONE_JOB_AT_A_TIME = threading.Lock()


def dumps(value: Any, names: Mapping[int, str], on_use: Callable[[str], object] = lambda name: None) -> bytes:
    """Objects whose `id` is in `names` are replaced by their name."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> str | None:
            if name := names.get(id(part)):
                on_use(name)
            return name

    content = io.BytesIO()
    Pickler(content).dump(value)
    return content.getvalue()


def loads(content: bytes, named: Callable[[str], Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return named(name)

    return Unpickler(io.BytesIO(content)).load()


class Parcel(WorkerPlugin):
    """The scheduler gives it to each worker once, also to one that joins or is restarted later."""

    def __init__(self, make: bytes) -> None:
        self.make = make
        self.core = core_fingerprint()
        self.opened: list[Any] = []


def run_job(work: str, job: bytes) -> bytes:
    """On a worker."""
    with _ONE_JOB_AT_A_TIME, reusing_memory():
        result = _open(work)(loads(job, _open))
        parcels = dict(get_worker().plugins).items()
        names = {id(value): name for name, parcel in parcels for value in getattr(parcel, "opened", ())}
        return dumps(result, names)


def _open(name: str) -> Any:
    parcel = get_worker().plugins[name]
    assert isinstance(parcel, Parcel)
    if parcel.core != core_fingerprint():
        raise InputError(
            f"The worker {get_worker().address} has another cfxkit. Install the same one on all."
        )
    if not parcel.opened:
        parcel.opened.append(loads(parcel.make, _open)())
        parcel.make = b""
    return parcel.opened[0]

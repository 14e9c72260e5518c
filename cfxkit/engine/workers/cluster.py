"""Runs jobs on a Dask cluster."""

import importlib
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import length_hint
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, as_completed, fire_and_forget

from cfxkit.base.errors import ClusterError
from cfxkit.engine.workers.shipping import Parcel, dumps, loads, run_job
from cfxkit.pipeline.code import source_fingerprint

# A second job in hand hides the round trip, but near the end it may wait while another worker idles.
_LAST_JOBS_PER_WORKER = 8


class Cluster:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._names: dict[int, str] = {}
        self._values: dict[str, Any] = {}
        self._unsent: dict[str, Callable[[], Callable[[], Any]]] = {}
        self._by_value: list[Any] = []

    def carry(self, packages: Iterable[str]) -> None:
        """Code of these packages goes with the jobs, unless every worker has the same already."""
        ours = {name: source_fingerprint(name) for name in packages if name in sys.modules}
        theirs = self._client.run(_fingerprints, list(ours)).values()
        for name, fingerprint in ours.items():
            if any(known[name] != fingerprint for known in theirs):
                self._by_value.append(sys.modules[name])
                cloudpickle.register_pickle_by_value(sys.modules[name])

    def import_ahead(self, module: str) -> None:
        """So that workers need not start on that only once the run has trained its model."""
        for worker in self._client.nthreads():
            fire_and_forget(
                self._client.submit(_import, module, workers=[worker], allow_other_workers=True, pure=False)
            )

    def share(self, value: Any, recipe: Callable[[], Callable[[], Any]] | None = None) -> str:
        """When a job first refers to `value`, each worker makes its own by what `recipe` gives."""
        name = f"cfxkit-{uuid.uuid4().hex}"
        self._names[id(value)] = name
        self._values[name] = value
        self._unsent[name] = recipe or (lambda: partial(_itself, value))
        return name

    def run(
        self, work: Callable[[Any], Any], jobs: Mapping[int, Any], done: Callable[[int, Any], None]
    ) -> None:
        name = self.share(work)
        self._send(name)
        waiting = iter(jobs.items())
        running: dict[Future[bytes], int] = {}
        finished = as_completed(loop=self._client.loop)

        def top_up() -> None:
            workers = max(1, len(self._client.nthreads()))
            in_hand = 2 if length_hint(waiting) > _LAST_JOBS_PER_WORKER * workers else 1
            room = in_hand * workers - len(running)
            for at, job in islice(waiting, max(0, room)):
                future = self._client.submit(run_job, name, dumps(job, self._names, self._send), pure=False)
                running[future] = at
                finished.add(future)

        try:
            top_up()
            for future in finished:
                at = running.pop(future)
                result = loads(self._result(future), self._values.__getitem__)
                done(at, result)
                top_up()
        finally:
            self._client.cancel(list(running))
            self._withdraw(name)

    def close(self) -> None:
        for name in list(self._values):
            self._withdraw(name)
        for module in self._by_value:
            cloudpickle.unregister_pickle_by_value(module)

    def _send(self, name: str) -> None:
        if recipe := self._unsent.pop(name, None):
            others = {key: other for key, other in self._names.items() if other != name}
            self._client.register_plugin(Parcel(dumps(recipe(), others, self._send)), name)

    def _withdraw(self, name: str) -> None:
        value = self._values.pop(name)
        del self._names[id(value)]
        if not self._unsent.pop(name, None):
            with suppress(Exception):  # a lost worker or scheduler holds nothing any more
                self._client.unregister_worker_plugin(name)

    def _result(self, future: "Future[bytes]") -> bytes:
        if future.cancelled():
            raise ClusterError("The connection to the scheduler was lost.")
        try:
            return future.result()
        except KilledWorker:
            raise ClusterError(
                "One job killed several workers in turn, perhaps by using up their memory."
            ) from None


def _import(module: str) -> None:
    importlib.import_module(module)


def _itself(value: Any) -> Any:
    return value


def _fingerprints(packages: list[str]) -> dict[str, str]:
    return {name: source_fingerprint(name) for name in packages}

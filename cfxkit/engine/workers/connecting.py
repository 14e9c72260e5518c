"""Local workers, or the connection to a scheduler that exists."""

import logging
import multiprocessing.spawn
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster

from cfxkit.base.errors import InputError
from cfxkit.base.progress import Progress
from cfxkit.engine.workers.cluster import Cluster

_CONNECT_SECONDS = 10
# A job holds the interpreter for long, and its size and memory are the run's own business.
_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1 TB",
    "distributed.admin.tick.limit": "1h",
    # Dask's watch on itself takes a share of the very cores that the workers use.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "250ms",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    # These pages need no key.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def connect(workers: int | None, scheduler: str | None, progress: Progress) -> Iterator[Cluster]:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        address = scheduler or stack.enter_context(_local_cluster(workers or 1))
        try:
            client = stack.enter_context(Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
        if not client.nthreads():
            progress.say(f"Waiting for a worker to join {scheduler}.")
            client.wait_for_workers(1)
        progress.say(f"Workers: {len(client.nthreads())}")
        cluster = Cluster(client)
        stack.callback(cluster.close)
        yield cluster


@contextmanager
def _local_cluster(workers: int) -> Iterator[LocalCluster]:
    # The script stays hidden while the cluster runs, as Dask restarts a worker that dies.
    with _main_script_hidden():
        with _environment_restored():  # Dask puts its workers' limit of one thread there
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                # Whoever can reach a scheduler can run code, so other users of the machine need a key too.
                security=True,
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                # Ctrl-C reaches every process of the terminal, but it is for the run to stop its workers.
                preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
                silence_logs=logging.CRITICAL,
            )
        with cluster:
            yield cluster


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """Or each new worker would run a script that has no `__main__` guard, and start workers of its own."""
    prepare = multiprocessing.spawn.get_preparation_data

    def without_main(name: str) -> dict[str, Any]:
        return {key: value for key, value in prepare(name).items() if not key.startswith("init_main")}

    multiprocessing.spawn.get_preparation_data = without_main
    try:
        yield
    finally:
        multiprocessing.spawn.get_preparation_data = prepare


@contextmanager
def _environment_restored() -> Iterator[None]:
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)

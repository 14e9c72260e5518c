"""Parallel torch work: whole jobs on threads, each job's arithmetic on one core.

The tensors here are too small for torch's own threads to help, and a job's sums then have the same
order, so the same bits, on any number of cores.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
_worker = threading.local()


def spread(work: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> list[_Result]:
    """`work(job)` for each job, in order, on as many threads as torch may use."""
    if hasattr(_worker, "cancelled"):
        return [work(job) for job in jobs]
    threads = torch.get_num_threads()
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=_start_worker, initargs=(cancelled,))
    try:
        return list(pool.map(work, jobs))
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def stop_if_cancelled() -> None:
    """Long jobs call this now and then, so that Ctrl-C need not wait for them."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError


def _start_worker(cancelled: threading.Event) -> None:
    _worker.cancelled = cancelled
    torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    # Weight decay leaves denormal numbers in unused weights, and CPUs are very slow at those.
    torch.set_flush_denormal(True)


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seeds torch's global generator, which a layer's constructor draws from, and restores it afterwards."""
    gpus = [torch.cuda.current_device()] if device == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield

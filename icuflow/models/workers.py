"""Runs independent fits side by side on this machine: over its GPUs, or else over its cores."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from queue import SimpleQueue

import torch
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from icuflow.models.jobs import Job

# A small network gains little from threads, so the cores go to the usual five seeds first. The
# share does not follow the number of seeds, or adding one would change the last digits of the rest.
_USUAL_SEEDS = 5
# A network with more weights than this keeps a few threads busy.
_LARGE = 500_000
_SECONDS_BETWEEN_LOOKS = 0.5
# By default glibc hands each large tensor back to the system, and the next step pays for its pages.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}

_idle: list[ProcessPoolExecutor] = []
"""Kept from step to step, since a process takes seconds to import torch."""


def run_here(jobs: list[Job], progress: Callable[[], None]) -> None:
    """One after another, in this process."""
    with _reporting(progress):
        for job in jobs:
            job.run()


def run_in_processes(jobs: list[Job], threads: int | None, progress: Callable[[], None]) -> None:
    each = max(job.threads for job in jobs)
    slots = min(len(jobs), torch.cuda.device_count() or (threads or cpu_count()) // each)
    if not torch.cuda.is_available():
        slots += len(jobs) % slots  # the odd fits share the cores, so that none idles at the end
    _idle.extend(_start_worker(number) for number in range(len(_idle), slots))
    free: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()
    for worker in _idle[:slots]:
        free.put(worker)

    def run(job: Job) -> None:
        worker = free.get()
        try:
            worker.submit(job.run).result()
        finally:
            free.put(worker)

    with ThreadPoolExecutor(slots) as runner:
        try:
            wait_for([runner.submit(run, job) for job in jobs], progress)
        except BaseException:
            runner.shutdown(wait=False, cancel_futures=True)
            stop_workers()
            raise


def stop_workers() -> None:
    while _idle:
        _idle.pop().shutdown(kill_workers=True)


def threads_of_a_fit(threads: int | None, model: object) -> int:
    weights = sum(map(torch.numel, model.parameters())) if hasattr(model, "parameters") else 0
    cores = threads or cpu_count()  # which respects a container's quota and a scheduler's choice
    return max(cores // _USUAL_SEEDS, min(cores, 4 if weights > _LARGE else 1))


def wait_for(futures: list[Future[None]], progress: Callable[[], None]) -> None:
    pending = set(futures)
    while pending:
        done, pending = wait(pending, _SECONDS_BETWEEN_LOOKS, FIRST_EXCEPTION)
        for future in done:
            future.result()
        progress()


@contextmanager
def _reporting(progress: Callable[[], None]) -> Iterator[None]:
    has_ended = threading.Event()

    def report() -> None:
        while not has_ended.wait(_SECONDS_BETWEEN_LOOKS):
            progress()

    reporter = threading.Thread(target=report)
    reporter.start()
    try:
        yield
    finally:
        has_ended.set()
        reporter.join()


def _start_worker(number: int) -> ProcessPoolExecutor:
    """loky, unlike multiprocessing, does not run the user's script again in each process."""
    arguments = (number, os.getpid())
    return ProcessPoolExecutor(
        1, initializer=_settle_in, initargs=arguments, env=_KEEP_FREED_MEMORY
    )


def _settle_in(number: int, parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    threading.Thread(target=end_with_parent, daemon=True).start()
    if torch.cuda.is_available():
        torch.cuda.set_device(number)

"""Runs independent fits side by side on this machine: over its GPUs, or else over its cores."""

import os
import signal
import threading
import time
import warnings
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

# After a fit, loky replaces a worker whose memory has grown. It warns, though nothing is lost.
warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)

_idle: list[ProcessPoolExecutor] = []
"""Kept from step to step, since a process takes seconds to import torch."""


def run_here(jobs: list[Job], progress: Callable[[], None]) -> None:
    """One after another, in this process."""
    with _reporting(progress):
        for job in jobs:
            job.run()


def run_in_processes(jobs: list[Job], threads: int | None, progress: Callable[[], None]) -> None:
    """On the CPU."""
    slots = min(len(jobs), (threads or cpu_count()) // max(job.threads for job in jobs))
    slots += len(jobs) % slots  # the odd fits share the cores, so that none idles at the end
    _run_in_workers(jobs, [None] * slots, progress)


def run_on_gpus(jobs: list[Job], progress: Callable[[], None]) -> None:
    """One fit at a time on each. A lone GPU is used from here, as it may admit only one process."""
    if (gpus := min(len(jobs), torch.cuda.device_count())) == 1:
        run_here(jobs, progress)
    else:
        _run_in_workers(jobs, [*range(gpus)], progress)


def _run_in_workers(jobs: list[Job], gpus: list[int | None], progress: Callable[[], None]) -> None:
    """`gpus` has each worker's."""
    free: SimpleQueue[tuple[ProcessPoolExecutor, int | None]] = SimpleQueue()
    for slot in zip(_workers(len(gpus)), gpus, strict=True):
        free.put(slot)

    def run(job: Job) -> None:
        worker, gpu = free.get()
        try:
            worker.submit(_run_on, gpu, job).result()
        finally:
            free.put((worker, gpu))

    with ThreadPoolExecutor(len(gpus)) as runner:
        try:
            wait_for([runner.submit(run, job) for job in jobs], progress)
        except BaseException:
            runner.shutdown(wait=False, cancel_futures=True)
            stop_workers()
            raise


def _run_on(gpu: int | None, job: Job) -> None:
    if gpu is not None:
        torch.cuda.set_device(gpu)
    job.run()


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


def _workers(count: int) -> list[ProcessPoolExecutor]:
    """loky, unlike multiprocessing, does not run the user's script again in each process."""
    start = {"initializer": _settle_in, "initargs": (os.getpid(),), "env": _KEEP_FREED_MEMORY}
    _idle.extend(ProcessPoolExecutor(1, **start) for _ in range(len(_idle), count))
    return _idle[:count]


def _settle_in(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    threading.Thread(target=end_with_parent, daemon=True).start()

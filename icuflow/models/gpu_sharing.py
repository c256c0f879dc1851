"""Lets several fits share one GPU, each in a thread with a CUDA stream of its own.

Processes could only take turns on the GPU, while streams overlap. Random numbers and the recording
of steps belong to the whole process, so one thread at a time runs Python, and gives up its turn
only while it waits for its stream.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_TURN = threading.Lock()
_fit = threading.local()


class Stopped(Exception):
    """Another fit failed, or the user ended the run."""


def run_in_turns(work: Callable[[], None], stop: threading.Event) -> None:
    with _TURN:
        _fit.stop, generator = stop, _gpu_generator()
        generator.graphsafe_set_state(generator.clone_state())
        work()


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """Steps cannot be recorded on the default stream. On the CPU this does nothing."""
    if device.type == "cpu":
        yield
        return
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield
    stream.synchronize()


def wait_for_gpu() -> None:
    """Lets the other fits go on until the GPU has done this one's work so far."""
    if not hasattr(_fit, "stop"):
        return
    generator = _gpu_generator()
    on_cpu, on_gpu = torch.get_rng_state(), generator.graphsafe_get_state()
    _TURN.release()
    try:
        torch.cuda.current_stream().synchronize()
    finally:
        _TURN.acquire()
    torch.set_rng_state(on_cpu)
    generator.graphsafe_set_state(on_gpu)
    if _fit.stop.is_set():
        raise Stopped


def _gpu_generator() -> torch.Generator:
    return torch.cuda.default_generators[torch.cuda.current_device()]

"""Records a training step as a CUDA graph, and replays it for later batches of the same shape.

Our networks are small, so a GPU runs their operations faster than Python can ask for them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from icuflow.models.inputs import Examples, Inputs


class Replayed:
    """`step` gives a batch's loss. It must not read a value from the GPU, or send one to it."""

    def __init__(self, step: Callable[[Examples], Tensor]) -> None:
        self._step, self._memory = step, torch.cuda.graph_pool_handle()
        self._seen: set[Any] = set()
        self._recordings: dict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, batch: Examples) -> Tensor:
        tensors = _tensors_in([batch.inputs, batch.label, batch.length_of_stay_days])
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self._seen:  # the optimizer and cuDNN set themselves up in a first step
            self._seen.add(shapes)
            return self._step(batch)
        if shapes not in self._recordings:
            graph = torch.cuda.CUDAGraph()
            stream = torch.cuda.current_stream()
            with torch.cuda.graph(graph, self._memory, stream, capture_error_mode="thread_local"):
                self._recordings[shapes] = graph, tensors, self._step(batch)
        graph, recorded, loss = self._recordings[shapes]
        for slot, tensor in zip(recorded, tensors, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return loss.clone()


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Inputs):
        value = list(vars(value).values())
    if isinstance(value, list):
        return [tensor for part in value for tensor in _tensors_in(part)]
    return [value] if torch.is_tensor(value) else []

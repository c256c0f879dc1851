"""What every model provides. Seeds, calibration, bundles and evaluation are common to all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from icuflow.models.inputs import Examples

Curve = list[dict[str, float]]
"""A row for each epoch or boosting round."""


@dataclass(frozen=True)
class Fit:
    seed: int
    checkpoint: Path | None = None
    """Where an interrupted fit leaves what it needs to go on."""
    progress: Callable[[float], object] = lambda share: None
    """Takes the share of the fit that is likely to be done."""
    is_hopeless: Callable[[Curve], bool] = lambda curve: False
    """Lets a search end a fit early."""
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))


@dataclass(frozen=True)
class NoSettings:
    pass


class Model(ABC):
    representation: ClassVar[str]
    """"summary", "hourly", "graphs", "history" or "daily". The catalog reads it unimported."""
    Settings: ClassVar[type[Any]] = NoSettings
    """A frozen dataclass with a default for every field."""
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    grid: ClassVar[Mapping[str, list[Any]]] = {}
    """The values that its paper searched."""
    is_random: ClassVar[bool] = True
    """If not, one fit stands for all the seeds of a fold."""
    takes_weights: ClassVar[bool] = False
    """If not, weighted examples reach it as a resample."""
    takes_ranks: ClassVar[bool] = False
    """Whether its labels may lie between 0 and 1. If not, each becomes a weighted yes and no."""
    sample_megabytes: ClassVar[float | None] = 60
    """It is fitted to a sample this large of an hourly task's windows. None if it takes batches."""
    can_use_gpu: ClassVar[bool] = False
    """If so, it trains on `Fit.device`, and `to` moves it for scoring."""

    @abstractmethod
    def __init__(self, settings: Any, example: Any) -> None:
        """`example` holds inputs of the model's representation, and is only for their sizes."""

    @classmethod
    def design(
        cls, settings: Any, train: Examples, try_out: Callable[[Any], Curve]
    ) -> tuple[Any, dict[str, Any]]:
        """Settle, once for all seeds, the settings that depend on the data. Also says why."""
        return settings, {}

    def findings(self, validation: Examples) -> dict[str, Any]:
        """Aggregates about the fitted model for the report, as JSON values."""
        return {}

    @abstractmethod
    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve: ...

    @abstractmethod
    def predict(self, inputs: Any) -> Tensor:
        """Logits, or forecasts as z-scores, on the CPU. A row does not depend on its batch."""

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """All that `fit` learned, as arrays that need no pickle."""

    @abstractmethod
    def restore(self, state: Mapping[str, np.ndarray]) -> None: ...


def require_within(settings: Any, low: float, high: float, *names: str) -> None:
    for name in names:
        if not low <= getattr(settings, name) <= high:
            raise ValueError(f"{name} must be from {low:g} to {high:g}")


def require_multiple(settings: Any, name: str, of: str) -> None:
    if getattr(settings, name) % getattr(settings, of):
        raise ValueError(f"{name} must be a multiple of {of}")

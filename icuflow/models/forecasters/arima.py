"""ARIMA(p, 1, q) with drift on each target's daily series.

A window holds too few measurements to fit a model of its own, so the coefficients are shared by all
patients and fitted by conditional least squares.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from icuflow.models.contract import Curve, Fit, Model, require_within
from icuflow.models.inputs import Examples
from icuflow.models.windows import NEVER, Windows

_MOST_WINDOWS = 3000


@dataclass(frozen=True)
class ArimaSettings:
    p: int = 2
    q: int = 1

    def __post_init__(self) -> None:
        require_within(self, 1, 30, "p", "q")


def _differences(windows: Windows) -> tuple[Tensor, Tensor]:
    """[origin, target, day], and whether each lies after the target's first measurement."""
    values, _, days_since = (part[..., windows.target_variable].mT for part in windows.dense())
    is_known = days_since[..., :-1] < NEVER
    return (values.diff() * is_known).double(), is_known


def _stable(raw: Tensor) -> Tensor:
    """Coefficients of a stationary polynomial, from partial autocorrelations (Durbin-Levinson)."""
    coefficients = raw[:, :0]
    for partial in raw.tanh().split(1, dim=1):
        coefficients = torch.cat([coefficients - partial * coefficients.flip(1), partial], dim=1)
    return coefficients


class Arima(Model):
    representation = "daily"
    title = "ARIMA"
    Settings = ArimaSettings
    is_random = False

    def __init__(self, settings: ArimaSettings, example: Windows) -> None:
        self.settings = settings
        self.raw = torch.zeros(example.outputs[0], 1 + settings.p + settings.q, dtype=torch.double)

    def coefficients(self) -> tuple[Tensor, Tensor, Tensor]:
        """By target: the drift, and the autoregressive and moving-average terms, nearest first."""
        drift, ar, ma = self.raw.split([1, self.settings.p, self.settings.q], dim=1)
        return drift[:, 0], _stable(ar), -_stable(ma)

    def _filter(self, differences: Tensor, ahead: int) -> tuple[Tensor, Tensor]:
        """The one-step errors inside the window, and the differences forecast after it."""
        drift, ar, ma = self.coefficients()
        zero = differences.new_zeros(differences.shape[:2])
        past, errors = [zero] * self.settings.p, [zero] * self.settings.q
        days = differences.shape[2]
        for day in range(days + ahead):
            expected = drift + sum(ar[:, lag] * past[-1 - lag] for lag in range(self.settings.p))
            expected = expected + sum(
                ma[:, lag] * errors[-1 - lag] for lag in range(self.settings.q)
            )
            past.append(differences[..., day] if day < days else expected)
            errors.append(past[-1] - expected)
        inside = torch.stack(errors[self.settings.q :][:days], dim=2)
        return inside, torch.stack(past, dim=2)[..., self.settings.p + days :]

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        differences, is_known = _differences(train.at_most(_MOST_WINDOWS).inputs)
        # From zero, the search often misses a slow return to the mean, so it starts there too.
        reverting = torch.zeros_like(self.raw)
        reverting[:, 1], reverting[:, 1 + self.settings.p] = 1.5, 2.0
        starts = (torch.zeros_like(self.raw), reverting)
        errors = torch.stack([self._descend(start, differences, is_known) for start in starts])
        self.raw = torch.where((errors[1] < errors[0])[:, None], starts[1], starts[0]).detach()
        return []

    def _descend(self, raw: Tensor, differences: Tensor, is_known: Tensor) -> Tensor:
        """Improve `raw` in place, and return each target's remaining share of squared error."""
        self.raw = raw.requires_grad_()
        optimizer = torch.optim.LBFGS([raw], max_iter=40, line_search_fn="strong_wolfe")
        totals = differences.square().sum(dim=(0, 2)).clamp(min=1e-12)

        def shares() -> Tensor:
            return (self._filter(differences, 0)[0] * is_known).square().sum(dim=(0, 2)) / totals

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = shares().sum()
            value.backward()
            return value

        optimizer.step(loss)
        return shares().detach()

    def predict(self, inputs: Windows) -> Tensor:
        changes = []
        for part in torch.arange(len(inputs)).split(_MOST_WINDOWS):
            _, ahead = self._filter(
                _differences(inputs.take(part))[0], int(inputs.horizon_days.max())
            )
            changes.append(ahead.cumsum(dim=2)[..., inputs.horizon_days - 1].float())
        return inputs.last[..., None] + torch.cat(changes)

    def state(self) -> dict[str, np.ndarray]:
        return {"raw": self.raw.numpy()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.raw = torch.from_numpy(state["raw"])

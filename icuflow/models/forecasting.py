"""The base of the forecasting networks. Each predicts the change from the last value."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from icuflow.models.contract import Curve, Fit, require_multiple, require_within
from icuflow.models.inputs import Examples
from icuflow.models.network import Network
from icuflow.models.trainer import TrainingSettings
from icuflow.models.validation_metrics import mean_error, scores_of
from icuflow.models.windows import Windows

MOST_VALIDATION_WINDOWS = 10_000
# A patient's own changes are this much smaller than the differences between patients.
_CHANGE_GAIN = 3


@dataclass(frozen=True)
class ForecastSettings(TrainingSettings):
    epochs: int = 20
    patience: int = 4
    batch_size: int = 128
    learning_rate: float = 2e-3
    examples_per_epoch: int = 16_000
    averaged_epochs: float = 1.0
    dropout: float = 0.1
    steps: int = 8
    """The window's days are averaged into at most this many steps."""
    objective: Literal["mae", "mse"] = "mae"
    width: int = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 2, 4096, "steps", "width")


@dataclass(frozen=True)
class AttentionSettings(ForecastSettings):
    heads: int = 4
    layers: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 256, "heads", "layers")
        require_multiple(self, "width", "heads")


class Forecaster(Network):
    """A subclass gives `change`, from the steps and the static features."""

    settings: ForecastSettings

    def __init__(self, settings: ForecastSettings, example: Windows) -> None:
        super().__init__(settings)
        self.targets, self.horizons = example.outputs
        _, self.steps, self.features = self.sequence(example).shape
        self.statics = example.static.shape[1]

    def sequence(self, windows: Windows) -> Tensor:
        """[origin, step, feature]: each target's distance from its last value, then every
        variable's value, share of days measured, and time since it was measured."""
        values, mask, days_since = windows.dense()
        days = torch.eye(windows.history_days, device=values.device)
        averaging = nn.functional.adaptive_avg_pool1d(days, min(len(days), self.settings.steps)).T
        means, shares, waits = (
            averaging @ x for x in (values, mask.float(), days_since.clamp_(max=365))
        )
        distance = (means - values[:, -1:])[..., windows.target_variable] * _CHANGE_GAIN
        return torch.cat([distance, means, shares, waits.log1p() / 3], dim=2)

    def change(self, steps: Tensor, static: Tensor) -> Tensor:
        """[origin, target, horizon], or those two flattened."""
        raise NotImplementedError

    def forward(self, windows: Windows) -> Tensor:
        steps = self.sequence(windows)
        change = self.change(steps, windows.static).reshape(-1, self.targets, self.horizons)
        return windows.last[..., None] + change / _CHANGE_GAIN

    def loss(self, batch: Examples) -> Tensor:
        return mean_error(self(batch.inputs), batch.label, self.settings.objective)

    def validation_scores(self, validation: Examples) -> dict[str, float]:
        return scores_of(self.predict(validation.inputs), validation.label, self.settings.objective)

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        return super().fit(train, validation.at_most(MOST_VALIDATION_WINDOWS), fit)

    def sample(self, windows: Windows) -> Tensor:
        """One pass of MC dropout."""
        self.eval()
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.train()
        forecast = self.in_batches(windows)
        self.eval()
        return forecast


def with_static(steps: Tensor, static: Tensor) -> Tensor:
    return torch.cat([steps, static[:, None].expand(-1, steps.shape[1], -1)], dim=2)

"""A causal GRU. In an hourly task it reads a whole stay, and scores all its hours in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from icuflow.models.classifying import Classifier, ClassifierSettings
from icuflow.models.contract import Curve, require_within
from icuflow.models.imbalance import GraphImbalance
from icuflow.models.inputs import Examples, Hourly
from icuflow.models.views import Histories

_HOURS_IN_A_RUN = 24
_HOURLY_EPOCHS = 12


@dataclass(frozen=True)
class GruSettings(ClassifierSettings):
    imbalance: GraphImbalance = "none"
    hidden_size: int = 64
    run_length: int = 1
    """A batch is made of runs of so many examples in a row, which share a pass over their stay."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "hidden_size", "run_length")


class Gru(Classifier):
    representation = "history"
    title = "a causal GRU"
    Settings = GruSettings
    settings: GruSettings
    windows_per_epoch = 250_000

    def __init__(self, settings: GruSettings, example: Hourly) -> None:
        super().__init__(settings)
        size = settings.hidden_size
        self.embed = nn.Sequential(nn.Linear(3 * example.values.shape[2], size), nn.ReLU())
        self.gru = nn.GRU(size, size, batch_first=True)
        self.output = nn.Sequential(
            nn.Linear(2 * size + example.static.shape[1], size),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(size, 1),
        )

    @classmethod
    def design(
        cls, settings: Any, train: Examples, try_out: Callable[[Any], Curve]
    ) -> tuple[Any, dict[str, Any]]:
        if train.is_view and settings.run_length == 1:
            size = settings.batch_size * _HOURS_IN_A_RUN
            settings = replace(settings, run_length=_HOURS_IN_A_RUN, batch_size=size)
        if train.is_view and settings.epochs == GruSettings.epochs:
            settings = replace(settings, epochs=_HOURLY_EPOCHS)
        return super().design(settings, train, try_out)

    def epoch_order(self, label: Tensor) -> Tensor:
        if self.settings.imbalance == "balanced":
            return super().epoch_order(label)
        runs = torch.arange(len(label)).split(self.settings.run_length)
        return torch.cat([runs[number] for number in torch.randperm(len(runs)).tolist()])

    def batches(self, examples: Examples, order: Tensor) -> Sequence[Tensor]:
        """A batch takes as long as its longest stay, so those of about one length go together."""
        if not examples.is_view:
            return super().batches(examples, order)
        chosen = examples.take(order).for_scoring
        lengths = torch.zeros_like(chosen.first_rows)
        lengths.scatter_reduce_(0, chosen.stay, chosen.hour, "amax")
        roughly = lengths * (1 + torch.rand(len(lengths)))
        batches = super().batches(examples, order[roughly[chosen.stay].argsort(stable=True)])
        return [batches[number] for number in torch.randperm(len(batches)).tolist()]

    def forward(self, inputs: Hourly) -> Tensor:
        waits = inputs.since_seen.float().log1p_().div_(3)
        features = torch.cat([inputs.values, inputs.mask.float(), waits], dim=2)
        states, _ = self.gru(self.embed(self.hide_some(features)))
        means_so_far = states.cumsum(1) / torch.ones_like(states[:1, :, :1]).cumsum(1)
        states = torch.cat([states, means_so_far], dim=2)
        states = (
            states[inputs.stay, inputs.step] if isinstance(inputs, Histories) else states[:, -1]
        )
        return self.output(torch.cat([states, inputs.static], dim=1))[:, 0]

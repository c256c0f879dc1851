"""StageNet (Gao et al., 2020): an LSTM whose cell is ordered into stages, then a convolution over
the last steps, weighted by how the stage moved.

Our steps are evenly spaced, so its input for the time between them is a constant, part of the bias.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from icuflow.models.classifying import COI_PROTOCOL, ClassifierSettings, SequenceClassifier
from icuflow.models.contract import require_within
from icuflow.models.inputs import Hourly


@dataclass(frozen=True)
class StageNetSettings(ClassifierSettings):
    hidden_size: int = 48
    """Rounded down to a multiple of `stages`."""
    stages: int = 3
    kernel_size: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "stages", "kernel_size")
        require_within(self, self.stages, 4096, "hidden_size")


class StageNet(SequenceClassifier):
    representation = "hourly"
    title = "StageNet"
    Settings = StageNetSettings
    # Tables 13 and 14 of the Chain-of-Influence paper.
    presets = {
        "paper": COI_PROTOCOL
        | {"batch_size": 128, "dropout": 0.2, "learning_rate": 1e-4}
        | {"hidden_size": 512, "stages": 5, "kernel_size": 5}
    }
    grid = {
        "batch_size": [32, 64, 128],
        "dropout": [0.1, 0.2, 0.3],
        "hidden_size": [128, 256, 512],
        "learning_rate": [1e-4, 1e-3, 1e-2],
        "stages": [3, 4, 5],
        "kernel_size": [3, 5, 7],
    }

    def __init__(self, settings: StageNetSettings, example: Hourly) -> None:
        super().__init__(settings, example)
        self.stages, self.span = settings.stages, min(settings.kernel_size, self.steps)
        self.size = size = settings.hidden_size // self.stages * self.stages
        self.from_input = nn.Linear(self.features, 2 * self.stages + 4 * size)
        self.from_state = nn.Linear(size, 2 * self.stages + 4 * size, bias=False)
        nn.init.orthogonal_(self.from_state.weight)
        self.convolution = nn.Linear(self.span * size, size)  # only its last output is needed
        narrow = max(1, size // 6)
        self.theme = nn.Sequential(
            nn.Linear(size, narrow), nn.ReLU(), nn.Linear(narrow, size), nn.Sigmoid()
        )
        self.output = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(size, 1))

    def step(self, given: Tensor, state: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next state, the cell as [stay, stage, unit], and the master forget gate."""
        masters, gates, candidate = torch.addmm(given, state, self.from_state.weight.T).split(
            [2 * self.stages, 3 * self.size, self.size], dim=1
        )
        keep, write = masters.unflatten(1, (2, -1, 1)).softmax(dim=2).unbind(1)
        keep, write = keep.cumsum(dim=1), 1 - write.cumsum(dim=1) + write
        forget, admit, show = gates.sigmoid().unflatten(1, (3, self.stages, -1)).unbind(1)
        overlap = keep * write
        kept = torch.addcmul(keep - overlap, overlap, forget)
        written = torch.addcmul(write - overlap, overlap, admit)
        cell = torch.addcmul(kept * cell, written, candidate.tanh().view_as(cell))
        return (show * cell.tanh()).flatten(1), cell, keep

    def logits(self, features: Tensor) -> Tensor:
        state = features.new_zeros(len(features), self.size)
        cell, states, keeps = state.unflatten(1, (self.stages, -1)), [], []
        for given in self.from_input(features.transpose(0, 1)):
            state, cell, keep = self.step(given, state, cell)
            states.append(state)
            keeps.append(keep)
        variation = 1 - torch.stack(keeps[-self.span :], dim=1).mean(dim=2)
        recent = torch.stack(states[-self.span :], dim=1) * variation.cumsum(dim=1).softmax(dim=1)
        pattern = self.convolution(recent.flatten(1)) * self.theme(recent.mean(dim=1))
        return self.output(pattern + state)

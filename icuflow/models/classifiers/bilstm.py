"""A stacked bidirectional LSTM, read out from the final state of each direction."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from icuflow.models.classifying import COI_PROTOCOL, ClassifierSettings, SequenceClassifier
from icuflow.models.contract import require_within
from icuflow.models.inputs import Hourly


@dataclass(frozen=True)
class BiLstmSettings(ClassifierSettings):
    hidden_size: int = 32
    layers: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "hidden_size", "layers")


class BiLstm(SequenceClassifier):
    representation = "hourly"
    title = "a BiLSTM"
    Settings = BiLstmSettings
    # Tables 9 and 10 of the Chain-of-Influence paper.
    presets = {
        "paper": COI_PROTOCOL
        | {"batch_size": 128, "dropout": 0.2, "hidden_size": 32, "learning_rate": 1e-3, "layers": 2}
    }
    grid = {
        "batch_size": [32, 64, 128],
        "dropout": [0.1, 0.2, 0.3],
        "hidden_size": [32, 64, 128],
        "learning_rate": [1e-4, 1e-3, 1e-2],
        "layers": [1, 2, 3],
    }

    def __init__(self, settings: BiLstmSettings, example: Hourly) -> None:
        super().__init__(settings, example)
        self.lstm = nn.LSTM(
            self.features,
            settings.hidden_size,
            settings.layers,
            batch_first=True,
            dropout=settings.dropout if settings.layers > 1 else 0,
            bidirectional=True,
        )
        self.output = nn.Sequential(
            nn.Dropout(settings.dropout), nn.Linear(2 * settings.hidden_size, 1)
        )

    def logits(self, features: Tensor) -> Tensor:
        _, (finals, _) = self.lstm(features)
        return self.output(torch.cat([finals[-2], finals[-1]], dim=1))

"""Chain-of-Influence, equations 1 to 12 of "Chain-of-Influence: Tracing Interdependencies Across
Time and Features in Clinical Predictive Modelings". docs/methods.md lists our departures.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from icuflow.models.contract import require_within
from icuflow.models.inputs import Hourly
from icuflow.models.layers import feed_forward, sinusoids
from icuflow.models.network import Network
from icuflow.models.trainer import TrainingSettings


@dataclass(frozen=True)
class ChainOfInfluenceSettings(TrainingSettings):
    learning_rate: float = 3e-3
    dropout: float = 0.0
    embedding_size: int = 32
    hidden_size: int = 32
    heads: int = 2
    layers: int = 1
    tanh_scale: float = 0.8
    input_dropout: float = 0.3
    """The share of input features hidden, for the whole stay, in each training step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "embedding_size", "hidden_size", "heads", "layers")
        require_within(self, 0, 0.95, "input_dropout")
        if self.embedding_size % self.heads:
            raise ValueError("embedding_size must be a multiple of heads")


class DynamicTanh(nn.Module):
    def __init__(self, size: int, scale: float) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(size))
        self.scale = nn.Parameter(torch.tensor([scale]))
        self.shift = nn.Parameter(torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        return self.gain * torch.tanh(self.scale * x + self.shift)


class TransformerLayer(nn.Module):
    """Equations 8 and 9."""

    def __init__(self, settings: ChainOfInfluenceSettings) -> None:
        super().__init__()
        size = settings.embedding_size
        self.attention = nn.MultiheadAttention(size, settings.heads, batch_first=True)
        self.feed_forward = feed_forward(size, widening=4)
        self.after_attention = DynamicTanh(size, settings.tanh_scale)
        self.after_feed_forward = DynamicTanh(size, settings.tanh_scale)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, z: Tensor) -> Tensor:
        attended, _ = self.attention(z, z, z, need_weights=False)
        z = self.after_attention(z + self.dropout(attended))
        return self.after_feed_forward(z + self.dropout(self.feed_forward(z)))


class Gate(nn.Module):
    """A BiLSTM read out through a sigmoid: equations 3 and 4, or 5 and 6."""

    def __init__(self, size: int, hidden_size: int, outputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(size, hidden_size, batch_first=True, bidirectional=True)
        self.readout = nn.Linear(2 * hidden_size, outputs)

    def forward(self, embedded: Tensor) -> Tensor:
        return torch.sigmoid(self.readout(self.lstm(embedded)[0]))


class ChainOfInfluence(Network):
    representation = "hourly"
    Settings = ChainOfInfluenceSettings
    presets = {
        # Tables 18 and 19. AdamW with no decay is Adam.
        "paper": {
            "embedding_size": 16,
            "hidden_size": 128,
            "heads": 2,
            "layers": 8,
            "dropout": 0.2,
            "input_dropout": 0.0,
            "batch_size": 128,
            "learning_rate": 1e-4,
            "weight_decay": 0.0,
            "clip_norm": 0.0,
            "averaged_epochs": 0.0,
            "epochs": 500,
            "patience": 10,
        }
    }

    def __init__(self, settings: ChainOfInfluenceSettings, example: Hourly) -> None:
        super().__init__(settings)
        _, steps, features = example.flat().shape
        size = settings.embedding_size
        self.input_dropout = nn.Dropout1d(settings.input_dropout)
        self.embedding = nn.Linear(features, size)
        self.positions = nn.Buffer(sinusoids(steps, size), persistent=False)
        self.temporal_attention = Gate(size, settings.hidden_size, 1)
        self.feature_attention = Gate(size, settings.hidden_size, size)
        self.layers = nn.Sequential(*(TransformerLayer(settings) for _ in range(settings.layers)))
        self.head = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))

    def forward(self, inputs: Hourly) -> Tensor:
        features = self.input_dropout(inputs.flat().mT).mT
        embedded = self.embedding(features) + self.positions  # [stay, hour, size]
        alpha = self.temporal_attention(embedded)  # [stay, hour, 1]
        beta = self.feature_attention(embedded)  # [stay, hour, size]
        encoded = self.layers(embedded * beta)
        return self.head((encoded * alpha).mean(dim=1)).squeeze(1)

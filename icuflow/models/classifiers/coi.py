"""Chain-of-Influence, equations 1 to 14 of "Chain-of-Influence: Tracing Interdependencies Across
Time and Features in Clinical Predictive Modelings". docs/methods.md lists our departures.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from icuflow.models.classifying import COI_PROTOCOL, ClassifierSettings, SequenceClassifier
from icuflow.models.contract import require_multiple, require_within
from icuflow.models.inputs import Hourly
from icuflow.models.layers import Dropout, Heads, feed_forward, sinusoids

EXPERIMENTS = {
    "ablation": {
        "coi_no_temporal": {"temporal_attention": False},
        "coi_no_feature": {"feature_attention": False},
        "coi_no_transformer": {"layers": 0},
        "coi_temporal_only": {"feature_attention": False, "layers": 0},
        "coi_feature_only": {"temporal_attention": False, "layers": 0},
        "coi_transformer_only": {"temporal_attention": False, "feature_attention": False},
        "coi_layer_norm": {"normalisation": "layer_norm"},
    },
    "imbalance": {
        "coi_none": {"imbalance": "none"},
        "coi_weighted": {"imbalance": "weighted"},
        "coi_balanced": {"imbalance": "balanced"},
        "coi_smote": {"imbalance": "smote"},
        "coi_adasyn": {"imbalance": "adasyn"},
        "coi_enn": {"imbalance": "enn"},
        "coi_smote_enn": {"imbalance": "smote_enn"},
        "coi_tsmote": {"imbalance": "tsmote"},
    },
}
"""The paper's, each with the settings of its variants."""


@dataclass(frozen=True)
class ChainOfInfluenceSettings(ClassifierSettings):
    dropout: float = 0.0
    embedding_size: int = 32
    hidden_size: int = 32
    heads: int = 2
    layers: int = 1
    """0 leaves the Transformer out."""
    tanh_scale: float = 0.8
    temporal_attention: bool = True
    feature_attention: bool = True
    normalisation: Literal["dynamic_tanh", "layer_norm"] = "dynamic_tanh"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "embedding_size", "hidden_size", "heads")
        require_within(self, 0, 4096, "layers")
        require_multiple(self, "embedding_size", "heads")


class DynamicTanh(nn.Module):
    def __init__(self, size: int, scale: float) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(size))
        self.scale = nn.Parameter(torch.tensor([scale]))
        self.shift = nn.Parameter(torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        return self.gain * torch.addcmul(self.shift, self.scale, x).tanh()


class TransformerLayer(nn.Module):
    """Equations 8 and 9."""

    def __init__(self, settings: ChainOfInfluenceSettings) -> None:
        super().__init__()
        size, is_dynamic = settings.embedding_size, settings.normalisation == "dynamic_tanh"
        self.attention = Heads(size, settings.heads)
        self.feed_forward = feed_forward(size, 4 * size)
        self.after_attention, self.after_feed_forward = (
            DynamicTanh(size, settings.tanh_scale) if is_dynamic else nn.LayerNorm(size)
            for _ in range(2)
        )
        self.dropout = Dropout(settings.dropout)

    def forward(self, z: Tensor) -> Tensor:
        z = self.after_attention(z + self.dropout(self.attention(z, z)))
        return self.after_feed_forward(z + self.dropout(self.feed_forward(z)))


class Gate(nn.Module):
    """A BiLSTM read out through a sigmoid: equations 3 and 4, or 5 and 6."""

    def __init__(self, size: int, hidden_size: int, outputs: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(size, hidden_size, batch_first=True, bidirectional=True)
        self.readout = nn.Linear(2 * hidden_size, outputs)

    def forward(self, embedded: Tensor) -> Tensor:
        return torch.sigmoid(self.readout(self.lstm(embedded)[0]))


class ChainOfInfluence(SequenceClassifier):
    representation = "hourly"
    title = "Chain-of-Influence"
    is_explained = True
    Settings = ChainOfInfluenceSettings
    # Tables 17 to 19.
    presets = {
        "paper": COI_PROTOCOL
        | {"batch_size": 128, "dropout": 0.2, "learning_rate": 1e-4}
        | {"embedding_size": 16, "hidden_size": 128, "heads": 2, "layers": 8}
    }
    grid = {
        "batch_size": [32, 64, 128],
        "dropout": [0.0, 0.2, 0.4],
        "embedding_size": [16, 32, 64],
        "hidden_size": [32, 64, 128],
        "learning_rate": [1e-4, 1e-3],
        "heads": [2, 4, 8],
        "layers": [4, 6, 8],
        "tanh_scale": [0.2, 0.4, 0.6, 0.8],
    }

    def __init__(self, settings: ChainOfInfluenceSettings, example: Hourly) -> None:
        super().__init__(settings, example)
        size, hidden = settings.embedding_size, settings.hidden_size
        self.embedding = nn.Linear(self.features, size)
        self.positions = nn.Buffer(sinusoids(self.steps, size), persistent=False)
        self.temporal_attention = Gate(size, hidden, 1) if settings.temporal_attention else None
        self.feature_attention = Gate(size, hidden, size) if settings.feature_attention else None
        self.layers = nn.Sequential(*(TransformerLayer(settings) for _ in range(settings.layers)))
        self.head = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))

    def gated(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Equation 7, alpha as [stay, step, 1], and beta. One that is left out is 1."""
        embedded = self.embedding(features) + self.positions
        alpha, beta = (
            gate(embedded) if gate else torch.ones_like(embedded[..., :1])
            for gate in (self.temporal_attention, self.feature_attention)
        )
        return embedded * beta, alpha, beta.expand_as(embedded)

    def logits(self, features: Tensor) -> Tensor:
        weighted, alpha, _ = self.gated(features)
        return self.head((self.layers(weighted) * alpha).mean(dim=1))

    def contributions(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Alpha as [stay, step], and equation 13 as [stay, step, feature]."""
        _, alpha, beta = self.gated(features)
        return alpha[..., 0], alpha * (beta @ self.embedding.weight) * features

    def cross_attention(self, features: Tensor) -> Tensor | None:
        """Equation 14: [stay, t, t'] is how much the query at t' attends to the key at t."""
        z, maps = self.gated(features)[0], []
        for layer in self.layers:
            assert isinstance(layer, TransformerLayer)
            maps.append(layer.attention.weights(z, z).mean(dim=1).mT)
            z = layer(z)
        return torch.stack(maps).mean(dim=0) if maps else None

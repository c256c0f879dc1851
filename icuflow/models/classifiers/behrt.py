"""BEHRT's backbone (Li et al., 2020) on continuous steps, as the Chain-of-Influence paper uses it.

A step's projected features, age among them, stand in for the embeddings of its codes and age. The
rest is BEHRT's: position and alternating segment embeddings, a [CLS] token, and BERT's pooler.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from icuflow.models.classifying import COI_PROTOCOL, ClassifierSettings, SequenceClassifier
from icuflow.models.contract import require_multiple, require_within
from icuflow.models.inputs import Hourly
from icuflow.models.layers import Dropout, EncoderBlock, Heads, feed_forward, sinusoids


@dataclass(frozen=True)
class BehrtSettings(ClassifierSettings):
    learning_rate: float = 2e-3
    dropout: float = 0.0
    embedding_size: int = 32
    hidden_size: int = 64
    heads: int = 2
    layers: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "embedding_size", "hidden_size", "heads", "layers")
        require_multiple(self, "embedding_size", "heads")


class Behrt(SequenceClassifier):
    representation = "hourly"
    title = "a BEHRT-style Transformer"
    Settings = BehrtSettings
    # Tables 15 and 16 of the Chain-of-Influence paper.
    presets = {
        "paper": COI_PROTOCOL
        | {"batch_size": 128, "dropout": 0.2, "learning_rate": 1e-4}
        | {"embedding_size": 32, "hidden_size": 128, "heads": 4, "layers": 4}
    }
    grid = {
        "batch_size": [32, 64, 128],
        "dropout": [0.1, 0.2, 0.3],
        "embedding_size": [16, 32, 64],
        "hidden_size": [64, 128, 256],
        "learning_rate": [1e-4, 1e-3],
        "heads": [2, 4, 8],
        "layers": [2, 4, 6],
    }

    def __init__(self, settings: BehrtSettings, example: Hourly) -> None:
        super().__init__(settings, example)
        size = settings.embedding_size
        self.embedding = nn.Linear(self.features, size)
        self.summary_token = nn.Parameter(0.02 * torch.randn(1, 1, size))
        self.segments = nn.Parameter(0.02 * torch.randn(2, size))
        self.positions = nn.Buffer(sinusoids(self.steps + 1, size), persistent=False)
        self.norm = nn.Sequential(nn.LayerNorm(size), Dropout(settings.dropout))
        self.blocks = nn.ModuleList(
            EncoderBlock(
                Heads(size, settings.heads),
                settings.dropout,
                feed_forward(size, settings.hidden_size, nn.GELU),
            )
            for _ in range(settings.layers)
        )
        self.pooler = nn.Sequential(
            nn.Linear(size, size), nn.Tanh(), nn.Dropout(settings.dropout), nn.Linear(size, 1)
        )

    def logits(self, features: Tensor) -> Tensor:
        summary = self.summary_token.expand(len(features), -1, -1)
        tokens = torch.cat([summary, self.embedding(features)], dim=1)
        segments = self.segments.repeat(self.steps // 2 + 1, 1)[: self.steps + 1]
        tokens = self.norm(tokens + (self.positions + segments))
        *inner, last = self.blocks
        for block in inner:
            tokens = block(tokens)
        return self.pooler(last(tokens, only=slice(0, 1)))

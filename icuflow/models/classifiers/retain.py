"""RETAIN (Choi et al., 2016): two GRUs run back in time, and weigh the steps and their features.

The Chain-of-Influence paper also lists attention heads for it, but RETAIN has none.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from icuflow.models.classifying import COI_PROTOCOL, ClassifierSettings, SequenceClassifier
from icuflow.models.contract import require_within
from icuflow.models.inputs import Hourly


@dataclass(frozen=True)
class RetainSettings(ClassifierSettings):
    dropout: float = 0.1
    embedding_size: int = 32
    hidden_size: int = 32
    layers: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "embedding_size", "hidden_size", "layers")


class Retain(SequenceClassifier):
    representation = "hourly"
    title = "RETAIN"
    is_explained = True
    Settings = RetainSettings
    # Tables 11 and 12 of the Chain-of-Influence paper.
    presets = {
        "paper": COI_PROTOCOL
        | {"batch_size": 64, "dropout": 0.0, "learning_rate": 1e-3}
        | {"embedding_size": 16, "hidden_size": 32, "layers": 3}
    }
    grid = {
        "batch_size": [32, 64, 128],
        "dropout": [0.0, 0.1, 0.2],
        "embedding_size": [16, 32, 64],
        "hidden_size": [32, 64, 128],
        "learning_rate": [1e-4, 1e-3, 1e-2],
        "layers": [2, 3, 4],
    }

    def __init__(self, settings: RetainSettings, example: Hourly) -> None:
        super().__init__(settings, example)
        size, hidden = settings.embedding_size, settings.hidden_size
        self.embedding = nn.Linear(self.features, size, bias=False)
        self.alpha_rnn, self.beta_rnn = (
            nn.GRU(size, hidden, settings.layers, batch_first=True) for _ in range(2)
        )
        self.alpha, self.beta = nn.Linear(hidden, 1), nn.Linear(hidden, size)
        self.dropout, self.output = nn.Dropout(settings.dropout), nn.Linear(size, 1)

    def attention(self, embedded: Tensor) -> tuple[Tensor, Tensor]:
        """Alpha as [stay, step, 1], which adds up to 1, and beta as [stay, step, size]."""
        backwards = embedded.flip(1)
        alpha = self.alpha(self.alpha_rnn(backwards)[0]).softmax(dim=1)
        return alpha.flip(1), self.beta(self.beta_rnn(backwards)[0]).tanh().flip(1)

    def logits(self, features: Tensor) -> Tensor:
        embedded = self.embedding(features)
        alpha, beta = self.attention(embedded)
        return self.output(self.dropout((alpha * beta * embedded).sum(dim=1)))

    def contributions(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Alpha, and each feature's exact share of the logit at each step (its equation 5)."""
        alpha, beta = self.attention(self.embedding(features))
        return alpha[..., 0], alpha * (
            (beta * self.output.weight) @ self.embedding.weight
        ) * features

"""The 4-layer Transformer encoder of the CT-HEG paper's table 2, averaged over the steps."""

from dataclasses import dataclass

from torch import Tensor, nn

from icuflow.models.classifying import CT_HEG_PROTOCOL, ClassifierSettings, SequenceClassifier
from icuflow.models.contract import require_multiple, require_within
from icuflow.models.inputs import Hourly
from icuflow.models.layers import EncoderBlock, Heads, feed_forward, sinusoids


@dataclass(frozen=True)
class TransformerSettings(ClassifierSettings):
    learning_rate: float = 2e-3
    dropout: float = 0.0
    embedding_size: int = 32
    hidden_size: int = 64
    heads: int = 2
    layers: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "embedding_size", "hidden_size", "heads", "layers")
        require_multiple(self, "embedding_size", "heads")


class Transformer(SequenceClassifier):
    representation = "hourly"
    title = "a Transformer"
    Settings = TransformerSettings
    presets = {
        "paper": CT_HEG_PROTOCOL
        | {"embedding_size": 128, "hidden_size": 512, "heads": 4, "dropout": 0.1, "batch_size": 64}
    }

    def __init__(self, settings: TransformerSettings, example: Hourly) -> None:
        super().__init__(settings, example)
        size = settings.embedding_size
        self.embedding = nn.Linear(self.features, size)
        self.positions = nn.Buffer(sinusoids(self.steps, size), persistent=False)
        blocks = (
            EncoderBlock(
                Heads(size, settings.heads),
                settings.dropout,
                feed_forward(size, settings.hidden_size),
            )
            for _ in range(settings.layers)
        )
        self.blocks, self.output = nn.Sequential(*blocks), nn.Linear(size, 1)

    def logits(self, features: Tensor) -> Tensor:
        return self.output(self.blocks(self.embedding(features) + self.positions).mean(dim=1))

"""The standard Transformer encoder, with the paper's arbitrary 8 heads and 4 blocks."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from icuflow.models.forecasting import AttentionSettings, Forecaster, with_static
from icuflow.models.inputs import Examples
from icuflow.models.layers import EncoderBlock, Heads, sinusoids
from icuflow.models.windows import Windows

_WINDOWS_FOR_ATTENTION = 256


@dataclass(frozen=True)
class TransformerSettings(AttentionSettings):
    heads: int = 8
    layers: int = 4


class Transformer(Forecaster):
    representation = "daily"
    Settings: ClassVar[type[Any]] = TransformerSettings

    def __init__(self, settings: Any, example: Windows) -> None:
        super().__init__(settings, example)
        size = settings.width
        self.projection = nn.Linear(self.features + self.statics, size)
        self.positions = nn.Buffer(sinusoids(self.steps, size), persistent=False)
        self.attentions = [Heads(size, settings.heads) for _ in range(settings.layers)]
        self.blocks = nn.Sequential(*(EncoderBlock(a, settings.dropout) for a in self.attentions))
        self.output = nn.Linear(size, self.targets * self.horizons)

    def _embed(self, steps: Tensor, static: Tensor) -> Tensor:
        return self.projection(with_static(steps, static)) + self.positions

    def change(self, steps: Tensor, static: Tensor) -> Tensor:
        return self.output(self.blocks(self._embed(steps, static))[:, -1])

    @torch.no_grad()
    def findings(self, validation: Examples) -> dict[str, Any]:
        """Attention averaged over windows, as [block][head][query step][key step]."""
        self.eval()
        windows = validation.at_most(_WINDOWS_FOR_ATTENTION).inputs.to(self.positions.device)
        state, maps = self._embed(self.sequence(windows), windows.static), []
        for attention, block in zip(self.attentions, self.blocks, strict=True):
            query, key, _ = attention.project(state, state)
            weights = (query @ key.mT / query.shape[3] ** 0.5).softmax(dim=3).mean(dim=0)
            maps.append(weights.double().round(decimals=4).tolist())
            state = block(state)
        return {"attention": maps}

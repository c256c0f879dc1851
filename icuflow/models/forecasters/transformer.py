"""The standard Transformer encoder, with the paper's arbitrary 8 heads and 4 blocks."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from icuflow.models.forecasting import AttentionSettings, Forecaster, with_static
from icuflow.models.inputs import Examples
from icuflow.models.layers import EncoderBlock, Heads, sinusoids
from icuflow.models.windows import Windows

_WINDOWS_FOR_ATTENTION = 128


@dataclass(frozen=True)
class TransformerSettings(AttentionSettings):
    heads: int = 8
    layers: int = 4


class Transformer(Forecaster):
    representation = "daily"
    title = "a Transformer"
    Settings: ClassVar[type[Any]] = TransformerSettings

    def __init__(self, settings: Any, example: Windows) -> None:
        super().__init__(settings, example)
        size = settings.width
        self.projection = nn.Linear(self.features + self.statics, size)
        self.positions = nn.Buffer(sinusoids(self.steps, size), persistent=False)
        self.attentions = [Heads(size, settings.heads) for _ in range(settings.layers)]
        self.blocks = nn.ModuleList(EncoderBlock(a, settings.dropout) for a in self.attentions)
        self.output = nn.Linear(size, self.targets * self.horizons)

    def embed(self, steps: Tensor, static: Tensor) -> Tensor:
        return self.projection(with_static(steps, static)) + self.positions

    def change(self, steps: Tensor, static: Tensor) -> Tensor:
        state, (*inner, last) = self.embed(steps, static), self.blocks
        for block in inner:
            state = block(state)
        return self.output(last(state, only=slice(-1, None)))

    @torch.no_grad()
    def attention(self, windows: Windows) -> Tensor:
        """Where the last step looks, averaged over the windows, as [block, head, step]."""
        self.eval()
        windows = windows.to(self.device)
        state, maps = self.embed(self.sequence(windows), windows.static), []
        for attention, block in zip(self.attentions, self.blocks, strict=True):
            maps.append(attention.weights(state[:, -1:], state).mean(dim=0)[:, 0])
            state = block(state)
        return torch.stack(maps).cpu()

    def findings(self, validation: Examples) -> dict[str, Any]:
        maps = self.attention(validation.at_most(_WINDOWS_FOR_ATTENTION).inputs)
        return {"attention": maps.double().round(decimals=4).tolist()}

"""Informer (Zhou et al., 2021): ProbSparse attention, distilling, and a one-pass decoder.

The decoder has a placeholder for each horizon, not for each day. Queries are ranked on evenly
spaced keys, not random ones, so that a forecast repeats.
"""

import math

import torch
from torch import Tensor, nn

from icuflow.models.forecasting import AttentionSettings, Forecaster, with_static
from icuflow.models.layers import EncoderBlock, Heads, Residual, feed_forward, sinusoids
from icuflow.models.windows import Windows

_SAMPLING_FACTOR = 3


class ProbSparse(Heads):
    """Only the queries whose scores are least uniform attend. The rest take the mean value."""

    def __init__(self, size: int, heads: int, is_causal: bool = False) -> None:
        super().__init__(size, heads)
        self.is_causal = is_causal

    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        steps = query.shape[2]
        count = min(steps, _SAMPLING_FACTOR * max(1, math.ceil(math.log(steps))))
        position = torch.arange(steps, device=query.device)
        sampled = query @ key[:, :, position[:count] * steps // count].mT
        active = (sampled.amax(dim=3) - sampled.mean(dim=3)).topk(count).indices[..., None]
        rows = active.expand(-1, -1, -1, query.shape[3])
        attended = nn.functional.scaled_dot_product_attention(
            query.gather(2, rows), key, value, position <= active if self.is_causal else None
        )
        if self.is_causal:
            lazy = value.cumsum(dim=2) / (position[:, None] + 1)
        else:
            lazy = value.mean(dim=2, keepdim=True).expand_as(value)
        return lazy.scatter(2, rows, attended)


class Distil(nn.Module):
    """Halves the steps."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(size, size, 3, padding=1), nn.ELU(), nn.MaxPool1d(3, 2, 1)
        )

    def forward(self, steps: Tensor) -> Tensor:
        return self.layers(steps.mT).mT


class Informer(Forecaster):
    representation = "daily"
    title = "Informer"
    Settings = AttentionSettings

    def __init__(self, settings: AttentionSettings, example: Windows) -> None:
        super().__init__(settings, example)
        size, heads, dropout = settings.width, settings.heads, settings.dropout
        self.embedding = nn.Conv1d(self.features + self.statics, size, 3, padding=1)
        self.positions = nn.Buffer(sinusoids(self.steps + self.horizons, size), persistent=False)
        self.encoder = nn.Sequential(EncoderBlock(ProbSparse(size, heads), dropout))
        for _ in range(1, settings.layers):
            self.encoder.extend([Distil(size), EncoderBlock(ProbSparse(size, heads), dropout)])
        self.self_attention = ProbSparse(size, heads, is_causal=True)
        self.cross_attention = Heads(size, heads)
        self.feed_forward = feed_forward(size)
        self.residuals = nn.ModuleList(Residual(size, dropout) for _ in range(3))
        self.output = nn.Linear(size, self.targets)

    def change(self, steps: Tensor, static: Tensor) -> Tensor:
        embedded = self.embedding(with_static(steps, static).mT).mT
        memory = self.encoder(embedded + self.positions[: self.steps])
        # The window's later half is the start token, followed by the placeholders.
        state = nn.functional.pad(embedded, (0, 0, 0, self.horizons)) + self.positions
        state = state[:, self.steps // 2 :]
        state = self.residuals[0](state, self.self_attention(state, state))
        state = self.residuals[1](state, self.cross_attention(state, memory))
        state = self.residuals[2](state, self.feed_forward(state))
        return self.output(state[:, -self.horizons :]).mT

"""Temporal Fusion Transformer (Lim et al., 2021), with a point forecast in place of quantiles.

The decoder has a step for each horizon, whose one known input is which horizon it is.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from icuflow.models.forecasting import AttentionSettings, Forecaster
from icuflow.models.windows import Windows


@dataclass(frozen=True)
class TftSettings(AttentionSettings):
    width: int = 16
    layers: int = 1
    """Of the LSTMs."""


class GatedSkip(nn.Module):
    def __init__(self, inputs: int, size: int, dropout: float) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Dropout(dropout), nn.Linear(inputs, 2 * size), nn.GLU())
        self.norm = nn.LayerNorm(size)

    def forward(self, skipped: Tensor, change: Tensor) -> Tensor:
        return self.norm(skipped + self.gate(change))


class GatedResidual(nn.Module):
    """The paper's GRN."""

    def __init__(self, inputs: int, outputs: int, settings: TftSettings) -> None:
        super().__init__()
        size = settings.width
        self.first, self.second = nn.Linear(inputs, size), nn.Linear(size, size)
        self.context = nn.Linear(size, size, bias=False)
        self.skip = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)
        self.gated = GatedSkip(size, outputs, settings.dropout)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        hidden = self.first(x) if context is None else self.first(x) + self.context(context)
        return self.gated(self.skip(x), self.second(nn.functional.elu(hidden)))


class VariableSelection(nn.Module):
    def __init__(self, variables: int, settings: TftSettings) -> None:
        super().__init__()
        size = settings.width
        self.embeddings = nn.ModuleList(nn.Linear(1, size) for _ in range(variables))
        self.each = nn.ModuleList(GatedResidual(size, size, settings) for _ in range(variables))
        self.weigh = GatedResidual(variables * size, variables, settings)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        embedded = [embed(x[..., i, None]) for i, embed in enumerate(self.embeddings)]
        weights = self.weigh(torch.cat(embedded, dim=-1), context).softmax(dim=-1)
        processed = torch.stack(
            [grn(e) for grn, e in zip(self.each, embedded, strict=True)], dim=-1
        )
        return (processed * weights[..., None, :]).sum(dim=-1)


class TemporalFusion(Forecaster):
    representation = "daily"
    title = "the Temporal Fusion Transformer"
    Settings = TftSettings

    def __init__(self, settings: TftSettings, example: Windows) -> None:
        super().__init__(settings, example)
        size, self.heads, self.layers = settings.width, settings.heads, settings.layers
        self.select_static = VariableSelection(self.statics, settings)
        self.select_past = VariableSelection(self.features, settings)
        self.future = nn.Parameter(torch.randn(self.horizons, size))
        self.contexts = nn.ModuleList(GatedResidual(size, size, settings) for _ in range(4))
        self.encoder = nn.LSTM(size, size, settings.layers, batch_first=True)
        self.decoder = nn.LSTM(size, size, settings.layers, batch_first=True)
        self.enrich = GatedResidual(size, size, settings)
        self.query, self.key = nn.Linear(size, size), nn.Linear(size, size)
        # The heads share their values, which is what makes their attention interpretable.
        self.value = nn.Linear(size, size)
        self.feed_forward = GatedResidual(size, size, settings)
        self.skips = nn.ModuleList(GatedSkip(size, size, settings.dropout) for _ in range(3))
        self.output = nn.Linear(size, self.targets)

    def change(self, steps: Tensor, static: Tensor) -> Tensor:
        summary = self.select_static(static)
        selection, enrichment, hidden, cell = (encode(summary) for encode in self.contexts)
        past = self.select_past(steps, selection[:, None])
        future = self.future.expand(len(steps), -1, -1)
        encoded, state = self.encoder(
            past, tuple(x.repeat(self.layers, 1, 1) for x in (hidden, cell))
        )
        decoded, _ = self.decoder(future, state)
        local = self.skips[0](
            torch.cat([past, future], dim=1), torch.cat([encoded, decoded], dim=1)
        )
        enriched = self.enrich(local, enrichment[:, None])

        ahead = enriched[:, self.steps :]
        query, key = (
            x.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for x in (self.query(ahead), self.key(enriched))
        )
        scores = query @ key.mT / query.shape[3] ** 0.5
        is_later = torch.ones_like(scores, dtype=torch.bool).triu(self.steps + 1)
        weights = scores.masked_fill(is_later, -torch.inf).softmax(dim=3).mean(dim=1)
        attended = self.skips[1](ahead, weights @ self.value(enriched))
        return self.output(self.skips[2](local[:, self.steps :], self.feed_forward(attended))).mT

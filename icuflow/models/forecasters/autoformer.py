"""Autoformer (Wu et al., 2021): progressive decomposition, with auto-correlation for attention.

The decoder has a step for each horizon, not for each day. Delays are chosen for each window, as in
the authors' inference code, so that a forecast does not depend on its batch.
"""

import math

import torch
from torch import Tensor, nn

from icuflow.models.forecasting import AttentionSettings, Forecaster, with_static
from icuflow.models.layers import Heads, feed_forward
from icuflow.models.windows import Windows

_TREND_STEPS = 5


def decompose(steps: Tensor) -> tuple[Tensor, Tensor]:
    """The seasonal part, and the trend: a moving average with the ends repeated."""
    padded = nn.functional.pad(steps.mT, (_TREND_STEPS // 2,) * 2, mode="replicate")
    trend = nn.functional.avg_pool1d(padded, _TREND_STEPS, stride=1).mT
    return steps - trend, trend


class AutoCorrelation(Heads):
    """Sums the values, rolled by the delays at which queries and keys correlate most."""

    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        steps = query.shape[2]
        key, value = (nn.functional.pad(x, (0, 0, 0, steps - x.shape[2])) for x in (key, value))
        power = torch.fft.rfft(query, dim=2) * torch.fft.rfft(key, dim=2).conj()
        correlation = torch.fft.irfft(power, steps, dim=2).mean(dim=(1, 3))  # [batch, delay]
        strengths, delays = correlation.topk(max(1, int(math.log(steps))))
        weights = torch.zeros_like(correlation).scatter(1, delays, strengths.softmax(dim=1))
        position = torch.arange(steps, device=query.device)
        return weights[:, None, (position - position[:, None]) % steps] @ value


class Autoformer(Forecaster):
    representation = "daily"
    title = "Autoformer"
    Settings = AttentionSettings

    def __init__(self, settings: AttentionSettings, example: Windows) -> None:
        super().__init__(settings, example)
        size, depth = settings.width, range(settings.layers)
        self.embed_past = nn.Conv1d(self.features + self.statics, size, 3, padding=1)
        self.embed_start = nn.Conv1d(self.features + self.statics, size, 3, padding=1)
        self.correlations = nn.ModuleList(AutoCorrelation(size, settings.heads) for _ in depth)
        self.feed_forwards = nn.ModuleList(feed_forward(size) for _ in depth)
        self.self_correlation = AutoCorrelation(size, settings.heads)
        self.cross_correlation = AutoCorrelation(size, settings.heads)
        self.feed_forward = feed_forward(size)
        self.dropout = nn.Dropout(settings.dropout)
        self.trend_output = nn.Conv1d(size, self.targets, 3, padding=1, bias=False)
        self.seasonal_output = nn.Linear(size, self.targets)

    def change(self, steps: Tensor, static: Tensor) -> Tensor:
        memory = self.embed_past(with_static(steps, static).mT).mT
        for correlate, feed in zip(self.correlations, self.feed_forwards, strict=True):
            memory, _ = decompose(memory + self.dropout(correlate(memory, memory)))
            memory, _ = decompose(memory + self.dropout(feed(memory)))

        # The future starts with no seasonal part, and with the window's mean for its trend.
        start = nn.functional.pad(
            decompose(steps)[0][:, self.steps // 2 :], (0, 0, 0, self.horizons)
        )
        level = steps[..., : self.targets].mean(dim=1)[..., None]
        state = self.embed_start(with_static(start, static).mT).mT
        state, first = decompose(state + self.dropout(self.self_correlation(state, state)))
        state, second = decompose(state + self.dropout(self.cross_correlation(state, memory)))
        state, third = decompose(state + self.dropout(self.feed_forward(state)))
        forecast = self.trend_output((first + second + third).mT) + self.seasonal_output(state).mT
        return level + forecast[..., -self.horizons :]

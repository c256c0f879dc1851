"""Pieces that several networks share."""

import torch
from torch import Tensor, nn


def sinusoids(steps: int, size: int) -> Tensor:
    channel = torch.arange(size)
    angles = torch.arange(steps)[:, None] / 10_000 ** (2 * (channel // 2) / size)
    return torch.where(channel % 2 == 0, angles.sin(), angles.cos())


def feed_forward(size: int, widening: int = 2) -> nn.Module:
    hidden = widening * size
    return nn.Sequential(nn.Linear(size, hidden), nn.ReLU(), nn.Linear(hidden, size))


class Heads(nn.Module):
    """The projections of multi-head attention, around any way of mixing the steps."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(size, size) for _ in range(4))

    def mix(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """All are [batch, head, step, channel]."""
        return nn.functional.scaled_dot_product_attention(query, key, value)

    def project(self, steps: Tensor, memory: Tensor) -> list[Tensor]:
        parts = (self.query(steps), self.key(memory), self.value(memory))
        return [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts]

    def forward(self, steps: Tensor, memory: Tensor) -> Tensor:
        return self.out(self.mix(*self.project(steps, memory)).transpose(1, 2).flatten(2))


class Residual(nn.Module):
    """Adds a sub-layer's output after dropout, then normalises."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.norm = nn.Dropout(dropout), nn.LayerNorm(size)

    def forward(self, state: Tensor, change: Tensor) -> Tensor:
        return self.norm(state + self.dropout(change))


class EncoderBlock(nn.Module):
    """Self-attention and a feed-forward network, as in Vaswani et al. (2017)."""

    def __init__(self, attention: Heads, dropout: float) -> None:
        super().__init__()
        size = attention.out.out_features
        self.attention, self.feed_forward = attention, feed_forward(size)
        self.attended, self.fed = Residual(size, dropout), Residual(size, dropout)

    def forward(self, steps: Tensor) -> Tensor:
        steps = self.attended(steps, self.attention(steps, steps))
        return self.fed(steps, self.feed_forward(steps))

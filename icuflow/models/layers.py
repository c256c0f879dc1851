"""Pieces that several networks share."""

import torch
from torch import Tensor, nn


def sinusoids(steps: int, size: int) -> Tensor:
    channel = torch.arange(size)
    angles = torch.arange(steps)[:, None] / 10_000 ** (2 * (channel // 2) / size)
    return torch.where(channel % 2 == 0, angles.sin(), angles.cos())


def feed_forward(size: int, hidden: int = 0, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    hidden = hidden or 2 * size
    return nn.Sequential(nn.Linear(size, hidden), activation(), nn.Linear(hidden, size))


def sum_by(values: Tensor, owner: Tensor, owners: int) -> Tensor:
    """Adds up the rows that have the same owner."""
    return values.new_zeros(owners, values.shape[1]).index_add_(0, owner, values)


def shifted_exp(scores: Tensor, owner: Tensor, owners: int) -> Tensor:
    """The numerators of a softmax over each owner's rows, none of them above 1."""
    highest = scores.new_full((owners, scores.shape[1]), -torch.inf).scatter_reduce_(
        0, owner[:, None].expand_as(scores), scores.detach(), "amax"
    )
    return (scores - highest.index_select(0, owner)).exp()


class Dropout(nn.Dropout):
    """On a CPU, torch draws one random number for each element. Here one serves four."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape).float()
        return x * draws.ge_(round((self.p - 0.5) * 2**16)).mul_(1 / (1 - self.p))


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

    def weights(self, steps: Tensor, memory: Tensor) -> Tensor:
        """[batch, head, query step, key step]"""
        query, key, _ = self.project(steps, memory)
        return (query @ key.mT / query.shape[3] ** 0.5).softmax(dim=3)

    def forward(self, steps: Tensor, memory: Tensor) -> Tensor:
        return self.out(self.mix(*self.project(steps, memory)).transpose(1, 2).flatten(2))


class Residual(nn.Module):
    """Adds a sub-layer's output after dropout, then normalises."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.norm = Dropout(dropout), nn.LayerNorm(size)

    def forward(self, state: Tensor, change: Tensor) -> Tensor:
        return self.norm(state + self.dropout(change))


class EncoderBlock(nn.Module):
    """Self-attention and a feed-forward network, as in Vaswani et al. (2017)."""

    def __init__(self, attention: Heads, dropout: float, network: nn.Module | None = None) -> None:
        super().__init__()
        size = attention.out.out_features
        self.attention, self.feed_forward = attention, network or feed_forward(size)
        self.attended, self.fed = Residual(size, dropout), Residual(size, dropout)

    def forward(self, steps: Tensor, only: slice = slice(None)) -> Tensor:
        """A last block need compute `only` the steps that are read out."""
        queries = steps[:, only]
        steps = self.attended(queries, self.attention(queries, steps))
        return self.fed(steps, self.feed_forward(steps))

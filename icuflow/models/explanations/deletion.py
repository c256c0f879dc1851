"""The deletion test: if a ranking is faithful, deleting its top moves the logit the most."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def deletion_test(
    name: str,
    rank: Tensor,
    among: Tensor | int,
    count: Tensor | int,
    change: Callable[[Tensor], Tensor],
) -> dict[str, Any]:
    """Deletes `count` of each patient's `among` items, where a `rank` of 0 is the most important.

    `change` takes what to delete, shaped like `rank`, and gives each patient's change in the logit.
    """
    starts = {"highest": 0, "middle": (among - count) // 2, "lowest": among - count}
    row: dict[str, Any] = {"deleted": name}
    for place, start in starts.items():
        changes = change((rank >= start) & (rank < start + count)).abs()
        mean, reach = changes.mean().item(), 1.96 * changes.std().item() / len(changes) ** 0.5
        row[place] = {"value": mean, "low": max(0, mean - reach), "high": mean + reach}
    return row


def ranks_of(importance: Tensor) -> Tensor:
    return torch.argsort(importance.argsort(dim=-1, descending=True, stable=True), dim=-1)

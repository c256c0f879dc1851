"""For a model of graphs: which observations matter, and what change would lower the risk."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from icuflow.models.explanations.deletion import deletion_test
from icuflow.models.inputs import Graphs

_PATH_POINTS = 6
_SHARES_DELETED = (0.02, 0.05, 0.2)
_STRIDE = 0.25
"""In standard deviations."""
_MOST_STRIDES = 120
_HALVINGS = 5


def _logits(fits: list[Any], graphs: Graphs) -> Tensor:
    graphs = graphs.to(fits[0].device)
    return torch.stack([fit.eval()(graphs) for fit in fits]).mean(dim=0).cpu()


def attributions(fits: list[Any], graphs: Graphs) -> Tensor:
    """By observation: its share of the logit, against the same times with average values.

    These are integrated gradients (Sundararajan et al., 2017).
    """
    values = graphs.edge_features[:, 1]
    slopes: list[Tensor] = []
    for point in range(_PATH_POINTS):
        partway = (values * (point + 0.5) / _PATH_POINTS).requires_grad_()
        slopes += torch.autograd.grad(_logits(fits, graphs.with_values(partway)).sum(), partway)
    return values * torch.stack(slopes).mean(dim=0)


@torch.no_grad()
def deletion_tests(fits: list[Any], graphs: Graphs, importance: Tensor) -> list[dict[str, Any]]:
    stay, whole = graphs.stay_of_node[graphs.node_of_edge], _logits(fits, graphs)
    by_size = importance.argsort(descending=True, stable=True)
    order = by_size[stay[by_size].argsort(stable=True)]
    first_edges = graphs.edge_offsets[graphs.node_offsets]
    rank, among = order.argsort() - first_edges[stay], first_edges.diff()[stay]

    def change(is_deleted: Tensor) -> Tensor:
        fewer = graphs.with_edges(~is_deleted)
        return _logits(fits, fewer.with_values(fewer.edge_features[:, 1])) - whole

    return [
        deletion_test(
            f"{share:.0%} of observations", rank, among, (among * share).ceil().long(), change
        )
        for share in _SHARES_DELETED
    ]


def counterfactual(
    fits: list[Any], graphs: Graphs, low: Tensor, high: Tensor, is_enough: Callable[[float], bool]
) -> tuple[Tensor, float]:
    """For one stay: values in bounds whose logit `is_enough`, or the nearest, and that logit.

    Each variable's values move together. The search takes the steepest stride until it gets there,
    then takes back all that it can: a small change, though not provably the smallest.
    """
    node, observed = graphs.node_of_edge, graphs.edge_features[:, 1]

    def moved(shifts: Tensor) -> Tensor:
        return (observed + shifts[node]).clamp(low, high)

    def logit(shifts: Tensor) -> Tensor:
        return _logits(fits, graphs.with_values(moved(shifts)))[0]

    shifts, is_spent = (
        torch.zeros(len(graphs.node_variable)),
        torch.zeros(len(graphs.node_variable)) > 0,
    )
    for _ in range(_MOST_STRIDES):
        now = logit(shifts.requires_grad_())
        [slopes] = torch.autograd.grad(now, shifts)
        shifts, slopes = shifts.detach(), slopes.masked_fill(is_spent, 0)
        if is_enough(now.item()) or not slopes.any():
            break
        steepest, stride = slopes.abs().argmax(), shifts.clone()
        stride[steepest] -= _STRIDE * slopes[steepest].sign()
        with torch.no_grad():
            is_spent[steepest] = logit(stride) >= now
        shifts = shifts if is_spent[steepest] else stride
    with torch.no_grad():
        for which in shifts.nonzero()[:, 0] if is_enough(logit(shifts).item()) else ():
            for share in (1, *[0.5**halving for halving in range(1, _HALVINGS)]):
                less = shifts.clone()
                less[which] *= 1 - share
                shifts = less if is_enough(logit(less).item()) else shifts
        return moved(shifts), logit(shifts).item()

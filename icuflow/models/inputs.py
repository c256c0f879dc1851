"""The representations as models see them. Targets travel apart, so no model can take one in."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Inputs:
    """Tensors whose first axis is the stay, unless a subclass says otherwise."""

    static: Tensor

    def __len__(self) -> int:
        return len(self.static)

    def take(self, stays: Tensor) -> Self:
        return replace(self, **{name: value[stays] for name, value in vars(self).items()})

    def first(self) -> Self:
        return self.take(torch.tensor([0]))

    def to(self, device: torch.device) -> Self:
        moved: dict[str, Any] = {
            k: v.to(device) for k, v in vars(self).items() if torch.is_tensor(v)
        }
        return replace(self, **moved)


@dataclass(frozen=True)
class Summaries(Inputs):
    features: Tensor

    def flat(self) -> Tensor:
        return torch.cat([self.features, self.static], dim=1)


@dataclass(frozen=True)
class Hourly(Inputs):
    """Evenly spaced steps: the hours of a stay, or a person's visits."""

    values: Tensor
    mask: Tensor
    since_seen: Tensor

    def flat(self) -> Tensor:
        """[stay, hour, 3 x variables + static], with the hours since last seen on 0 to 1."""
        hours = self.values.shape[1]
        static = self.static[:, None].expand(-1, hours, -1)
        return torch.cat([self.values, self.mask, self.since_seen / hours, static], dim=2)


@dataclass(frozen=True)
class Graphs(Inputs):
    """Stay i owns the nodes from `node_offsets[i]`, and node j the edges from `edge_offsets[j]`."""

    is_lab: Tensor
    """By variable."""
    node_offsets: Tensor
    node_variable: Tensor
    node_features: Tensor
    edge_offsets: Tensor
    edge_features: Tensor

    def take(self, stays: Tensor) -> Self:
        nodes, node_offsets = _members(self.node_offsets, stays)
        edges, edge_offsets = _members(self.edge_offsets, nodes)
        return replace(
            self,
            static=self.static[stays],
            node_offsets=node_offsets,
            node_variable=self.node_variable[nodes],
            node_features=self.node_features[nodes],
            edge_offsets=edge_offsets,
            edge_features=self.edge_features[edges],
        )


@dataclass(frozen=True)
class Star:
    """The nodes of one type in a batch, and their edges to the visits."""

    variable: Tensor
    features: Tensor
    stay_of_node: Tensor
    node_of_edge: Tensor
    edge_features: Tensor

    @classmethod
    def both(cls, graphs: Graphs) -> list["Star"]:
        """Vitals, then labs."""
        is_lab = graphs.is_lab[graphs.node_variable]
        stay_of_node = torch.repeat_interleave(graphs.node_offsets.diff())
        edge_counts = graphs.edge_offsets.diff()
        return [
            cls(
                graphs.node_variable[chosen],
                graphs.node_features[chosen],
                stay_of_node[chosen],
                torch.repeat_interleave(edge_counts[chosen]),
                graphs.edge_features[chosen.repeat_interleave(edge_counts)],
            )
            for chosen in (~is_lab, is_lab)
        ]


def _members(offsets: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
    """The indices of all that the owners own, and the offsets of each owner among those."""
    starts = offsets[owners]
    counts = offsets[owners + 1] - starts
    packed = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    shifts = torch.repeat_interleave(starts - packed[:-1], counts)
    return shifts + torch.arange(len(shifts), device=shifts.device), packed


@dataclass(frozen=True)
class Examples:
    inputs: Any
    label: Tensor
    """0 or 1. In a forecast [origin, target, horizon], NaN where none was measured."""
    length_of_stay_days: Tensor
    """NaN where unknown."""

    @classmethod
    def from_file(cls, contents: dict[str, Any], kind: type[Inputs]) -> "Examples":
        inputs = kind(**{field.name: contents[field.name] for field in fields(kind)})
        unknown = torch.full((len(inputs),), torch.nan)
        return cls(inputs, contents["label"], contents.get("length_of_stay_days", unknown))

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: Tensor) -> "Examples":
        return Examples(self.inputs.take(rows), self.label[rows], self.length_of_stay_days[rows])

    def at_most(self, count: int, seed: int = 0) -> "Examples":
        """A random sample, if there are more than `count`."""
        if len(self) <= count:
            return self
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        return self.take(order[:count].sort().values)

    def to(self, device: torch.device) -> "Examples":
        targets = (self.label.to(device), self.length_of_stay_days.to(device))
        return Examples(self.inputs.to(device), *targets)

"""The representations as models see them. Targets travel apart, so no model can take one in."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

# On average, in a resample by weight.
_MOST_REPEATS = 3
_PROBED = 64


@dataclass(frozen=True)
class Inputs:
    """Tensors whose first axis is the stay, unless a subclass says otherwise."""

    static: Tensor

    def __len__(self) -> int:
        return len(self.static)

    def take(self, stays: Tensor) -> Self:
        return replace(self, **{k: value.index_select(0, stays) for k, value in vars(self).items()})

    def without(self, variables: Tensor) -> Self:
        """As if each stay had never had one variable measured."""
        raise NotImplementedError

    def parts(self) -> "Iterator[Inputs]":
        """In pieces that fit in memory."""
        yield self

    def first(self) -> Self:
        return self.take(torch.tensor([0]))

    @property
    def bytes(self) -> int:
        return sum(x.nbytes for x in vars(self).values() if torch.is_tensor(x))

    def to(self, device: torch.device) -> Self:
        moved: dict[str, Any] = {
            k: v.to(device) for k, v in vars(self).items() if torch.is_tensor(v)
        }
        return replace(self, **moved)


@dataclass(frozen=True)
class Summaries(Inputs):
    features: Tensor
    """Each variable's statistics, side by side."""
    of_nothing: Tensor
    """The statistics of a variable that was never measured."""

    def take(self, stays: Tensor) -> Self:
        return replace(self, static=self.static[stays], features=self.features[stays])

    def without(self, variables: Tensor) -> Self:
        features = self.features.unflatten(1, (-1, len(self.of_nothing))).clone()
        features[torch.arange(len(self)), variables] = self.of_nothing
        return replace(self, features=features.flatten(1))

    def flat(self) -> Tensor:
        return torch.cat([self.features, self.static], dim=1)


@dataclass(frozen=True)
class Hourly(Inputs):
    """Evenly spaced steps: the hours of a stay, or a person's visits."""

    values: Tensor
    mask: Tensor
    since_seen: Tensor

    @classmethod
    def of(cls, static: Tensor, values: Tensor, mask: Tensor) -> "Hourly":
        steps = torch.arange(mask.shape[1], dtype=torch.int16)[:, None]
        return cls(static, values, mask, steps - torch.where(mask, steps, -1).cummax(dim=1).values)

    def without(self, variables: Tensor) -> "Hourly":
        is_kept = torch.arange(self.mask.shape[2]) != variables[:, None, None]
        return Hourly.of(self.static, self.values * is_kept, self.mask & is_kept)

    def flat(self) -> Tensor:
        """[stay, hour, 3 x variables + static], with the hours since last seen on 0 to 1."""
        hours = self.values.shape[1]
        static = self.static[:, None].expand(-1, hours, -1)
        waits = self.since_seen.float().div_(hours)
        return torch.cat([self.values, self.mask.float(), waits, static], dim=2)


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
    is_medication: Tensor | None = None
    """By variable."""

    @property
    def has_medications(self) -> bool:
        return self.is_medication is not None and bool(self.is_medication.any())

    @property
    def node_type(self) -> Tensor:
        """By node: 0 for a vital sign, 1 for a lab and 2 for a medication."""
        types = self.is_lab.long() + (0 if self.is_medication is None else 2 * self.is_medication)
        return types[self.node_variable]

    @property
    def stay_of_node(self) -> Tensor:
        return _owners(self.node_offsets, len(self.node_variable))

    @property
    def node_of_edge(self) -> Tensor:
        return _owners(self.edge_offsets, len(self.edge_features))

    def with_edges(self, is_kept: Tensor) -> Self:
        """A node goes with its last edge. The features of the others stay as they were."""
        edge_counts = self.node_of_edge[is_kept].bincount(minlength=len(self.node_variable))
        remains = edge_counts > 0
        return replace(
            self,
            node_offsets=offsets_of(self.stay_of_node[remains].bincount(minlength=len(self))),
            node_variable=self.node_variable[remains],
            node_features=self.node_features[remains],
            edge_offsets=offsets_of(edge_counts[remains]),
            edge_features=self.edge_features[is_kept],
        )

    def without(self, variables: Tensor) -> Self:
        is_kept = self.node_variable != variables[self.stay_of_node]
        return self.with_edges(is_kept[self.node_of_edge])

    def take(self, stays: Tensor) -> Self:
        nodes, node_offsets = _members(self.node_offsets, stays)
        return replace(self._of_nodes(nodes, node_offsets), static=self.static[stays])

    def with_nodes(self, is_kept: Tensor) -> Self:
        return self._of_nodes(is_kept.nonzero()[:, 0], offsets_of(is_kept)[self.node_offsets])

    def with_values(self, values: Tensor) -> Self:
        """The graphs that other values would give. Unlike the pipeline's, these have gradients."""
        node, counts = self.node_of_edge, self.edge_offsets.diff()

        def by_node(terms: Tensor, how: str) -> Tensor:
            return terms.new_zeros(len(counts)).scatter_reduce(
                0, node, terms, how, include_self=False
            )

        mean = by_node(values, "mean")
        std = (by_node((values - mean[node]).square(), "mean") + 1e-12).sqrt()
        last, extremes = (
            values[self.edge_offsets[1:] - 1],
            (by_node(values, m) for m in ("amin", "amax")),
        )
        return replace(
            self,
            node_features=torch.stack([last, mean, std, *extremes, counts.log1p()], dim=1),
            edge_features=torch.stack([self.edge_features[:, 0], values], dim=1),
        )

    def _of_nodes(self, nodes: Tensor, node_offsets: Tensor) -> Self:
        edges, edge_offsets = _members(self.edge_offsets, nodes)
        return replace(
            self,
            node_offsets=node_offsets,
            node_variable=self.node_variable[nodes],
            node_features=self.node_features[nodes],
            edge_offsets=edge_offsets,
            edge_features=self.edge_features.index_select(0, edges),
        )


def offsets_of(counts: Tensor) -> Tensor:
    return pad(counts.cumsum(0), (1, 0))


def _owners(offsets: Tensor, members: int) -> Tensor:
    """Told how many members there are, a GPU need not be asked."""
    return torch.repeat_interleave(offsets.diff(), output_size=members)


def _members(offsets: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
    """The indices of all that the owners own, and the offsets of each owner among those."""
    starts = offsets[owners]
    counts = offsets[owners + 1] - starts
    packed = offsets_of(counts)
    shifts = torch.repeat_interleave(starts - packed[:-1], counts)
    return shifts + torch.arange(len(shifts), device=shifts.device), packed


class Examples:
    """Inputs with their targets. A subset copies its inputs only when they are asked for."""

    def __init__(
        self,
        inputs: Any,
        label: Tensor,
        length_of_stay_days: Tensor,
        rows: Tensor | None = None,
        weight: Tensor | None = None,
    ) -> None:
        self._all_inputs, self._rows = inputs, rows
        self.label = label
        """0 or 1, or between them a number's rank. In a forecast [origin, target, horizon], NaN
        where none was measured."""
        self.length_of_stay_days = length_of_stay_days
        """NaN where unknown."""
        self.weight = weight
        """On the CPU. None if all count alike."""

    @cached_property
    def inputs(self) -> Any:
        return self._all_inputs if self._rows is None else self._all_inputs.take(self._rows)

    @property
    def is_view(self) -> bool:
        """If so, all its `inputs` together may not fit in memory."""
        return hasattr(self._all_inputs, "cut")

    @property
    def for_scoring(self) -> Any:
        """The inputs, to be taken in `parts`."""
        is_uncut = self.is_view and self._rows is not None
        return self._all_inputs.only(self._rows) if is_uncut else self.inputs

    @property
    def most_bytes(self) -> float:
        return math.inf if self.is_view else self._all_inputs.bytes

    def within(self, megabytes: float, seed: int, keeps_cases: bool = False) -> "Examples":
        """Of a view, a sample of about that size. It may favour the cases, and weigh them less."""
        if not self.is_view or not len(self):
            return self
        probe = self.at_most(_PROBED)
        count = max(1, int(megabytes * 1e6 * len(probe) / probe.inputs.bytes))
        if count < len(self) and self._all_inputs.shares_stays:
            return self._of_some_stays(count, seed)
        if count >= len(self) or not keeps_cases:
            return self.at_most(count, seed)
        cases = self.label.double().sum().clamp(min=1)
        of_case = (count / 2 / cases).clamp(max=1)
        of_other = (count - of_case * cases) / (len(self) - cases).clamp(min=1)
        chance = torch.where(self.label == 1, of_case, of_other.clamp(max=1))
        draws = torch.rand(len(self), generator=torch.Generator().manual_seed(seed))
        sample = self.take(rows := (draws < chance).nonzero()[:, 0])
        weight = (1 if sample.weight is None else sample.weight) / chance[rows]
        sample.weight = weight / weight.mean()
        return sample

    def _of_some_stays(self, count: int, seed: int) -> "Examples":
        stays, stay = self.for_scoring.stay.unique(return_inverse=True)
        turn = torch.randperm(len(stays), generator=torch.Generator().manual_seed(seed))
        return self.take((turn[stay] < count).nonzero()[:, 0])

    def __len__(self) -> int:
        return len(self.label)

    def first(self) -> Any:
        """Inputs that show the sizes."""
        return self._all_inputs.first()

    def take(self, rows: Tensor) -> "Examples":
        among_all = rows if self._rows is None else self._rows[rows]
        targets = (self.label[rows], self.length_of_stay_days[rows])
        weight = None if self.weight is None else self.weight[rows.cpu()]
        return Examples(self._all_inputs, *targets, among_all, weight)

    @property
    def has_ranks(self) -> bool:
        return self.label.dim() == 1 and bool((self.label % 1).any())

    def as_yes_or_no(self) -> "Examples":
        """An example with a rank becomes a yes and a no, which share its weight by that rank."""
        if not self.has_ranks:
            return self
        twice = self.take(torch.arange(len(self)).repeat_interleave(2))
        rank, twice.label = twice.label.double(), torch.tensor([1.0, 0.0]).repeat(len(self))
        share = torch.where(twice.label == 1, rank, 1 - rank)
        twice.weight = 2 * share * (1 if twice.weight is None else twice.weight)
        return twice

    def repeats(self, generator: torch.Generator | None = None) -> Tensor:
        """Each row about as often as its weight says. Unless weights are extreme, none is lost."""
        if self.weight is None:
            return torch.arange(len(self))
        unit = max(self.weight.min().item(), self.weight.mean().item() / _MOST_REPEATS)
        ends = (self.weight / unit).cumsum(0) + torch.rand((), generator=generator)
        return torch.repeat_interleave(pad(ends.long(), (1, 0)).diff())

    def unweighted(self, seed: int) -> "Examples":
        """A resample, for what takes no weights."""
        if self.weight is None:
            return self
        repeated = self.take(self.repeats(torch.Generator().manual_seed(seed)))
        repeated.weight = None
        return repeated

    def at_most(self, count: int, seed: int = 0) -> "Examples":
        """A random sample, if there are more than `count`."""
        if len(self) <= count:
            return self
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        return self.take(order[:count].sort().values)

    def with_inputs(self, inputs: Any) -> "Examples":
        return Examples(inputs, self.label, self.length_of_stay_days, weight=self.weight)

    def to(self, device: torch.device) -> "Examples":
        targets = (self.label.to(device), self.length_of_stay_days.to(device))
        return Examples(self.inputs.to(device), *targets, weight=self.weight)

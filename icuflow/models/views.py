"""An hourly task's inputs. Each stay is stored once, and a window is cut when it is asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from icuflow.hour_keys import HOURS_IN_KEY, STATISTICS
from icuflow.models.inputs import Graphs, Hourly, Inputs, Summaries, offsets_of

_GRIDS = ("values", "mask", "since_seen")
_RECENT_HOURS = 6
_EXAMPLES_AT_ONCE = 2048


@dataclass(frozen=True)
class View(Inputs):
    """`take` gives real inputs. A grid has a row for each hour of each stay, end to end."""

    stay: Tensor
    hour: Tensor
    """Counted from 1. The window ends with it."""
    first_rows: Tensor
    """By stay."""
    window: int
    shares_stays: ClassVar[bool] = False
    """If so, all of a stay's examples take hardly more memory than one."""

    def only(self, rows: Tensor) -> Self:
        return replace(self, static=self.static[rows], stay=self.stay[rows], hour=self.hour[rows])

    def take(self, stays: Tensor) -> Any:
        return self.only(stays).cut()

    def cut(self) -> Inputs:
        raise NotImplementedError

    def parts(self) -> Iterator[Inputs]:
        return map(self.take, torch.arange(len(self)).split(_EXAMPLES_AT_ONCE))

    def _steps(self) -> tuple[Tensor, Tensor]:
        """[example, step]: the rows of the grid, and whether each lies within the stay."""
        hours = self.hour[:, None] - torch.arange(self.window, 0, -1)
        return self.first_rows[self.stay, None] + hours.clamp(min=0), hours >= 0


@dataclass(frozen=True)
class HourlyView(View):
    values: Tensor
    mask: Tensor
    since_seen: Tensor

    def cut(self) -> Hourly:
        """Steps before admission are unmeasured zeros. A wait is at most as long as the window."""
        rows, is_inside = self._steps()
        is_inside = is_inside[..., None]
        waits = self.since_seen[rows].clamp_(max=self.window).masked_fill_(~is_inside, self.window)
        values = self.values[rows].mul_(is_inside)
        return Hourly(self.static, values, self.mask[rows] & is_inside, waits)


@dataclass(frozen=True)
class Histories(Hourly):
    """Whole stays from their start, which the examples share. Only `static` is by example."""

    stay: Tensor
    step: Tensor

    def take(self, stays: Tensor) -> Self:
        shared, stay = self.stay[stays].unique(return_inverse=True)
        step = self.step[stays]
        grids = {name: vars(self)[name][shared, : int(step.max()) + 1] for name in _GRIDS}
        return replace(self, static=self.static[stays], stay=stay, step=step, **grids)


@dataclass(frozen=True)
class HistoryView(HourlyView):
    shares_stays = True

    def cut(self) -> Histories:
        shared, stay = self.stay.unique(return_inverse=True)
        ends = torch.zeros_like(shared).scatter_reduce(0, stay, self.hour, "amax")
        steps = torch.minimum(torch.arange(int(ends.max())), ends[:, None] - 1)
        rows = self.first_rows[shared, None] + steps
        grids = {name: vars(self)[name][rows] for name in _GRIDS}
        return Histories(self.static, stay=stay, step=self.hour - 1, **grids)


@dataclass(frozen=True)
class SummaryView(View):
    latest: Tensor
    """In clinical units, carried forward, and NaN before the first."""
    since_seen: Tensor

    def cut(self) -> Summaries:
        """Of the carried values in the window, so that an hour counts once whatever it holds."""
        rows, is_inside = self._steps()
        values, waits = self.latest[rows], self.since_seen[rows]
        is_known = values.isnan().logical_not_().logical_and_(is_inside[..., None])
        last, hours = values[:, -1], is_known.sum(1)
        # A step with no value takes the last, which changes no extreme and adds nothing to a sum.
        offsets = (values - last[:, None]).nan_to_num_().mul_(is_known)
        mean = offsets.sum(1) / hours
        found = [
            last,
            waits[:, -1].float().masked_fill_(last.isnan(), torch.nan),
            ((waits == 0) & is_known).sum(1).float(),
            last + mean,
            (offsets.square().sum(1) / hours - mean.square()).clamp_(min=0).sqrt_(),
            last + offsets.amin(1),
            last + offsets.amax(1),
            last - values[:, 0],
            last - values[:, max(0, self.window - 1 - _RECENT_HOURS)],
        ]
        of_nothing = torch.tensor([0 if name == "count" else torch.nan for name in STATISTICS])
        return Summaries(self.static, torch.stack(found, dim=2).flatten(1), of_nothing)


@dataclass(frozen=True)
class GraphView(View):
    is_lab: Tensor
    is_medication: Tensor
    event_keys: Tensor
    """Rising: the number of each value's series times HOURS_IN_KEY, plus its hour."""
    event_features: Tensor
    """The hours since admission at which it became known, and its z-score."""

    def cut(self) -> Graphs:
        """A variable's last value from before the window stands at the window's start."""
        variables = len(self.is_lab)
        series = (self.stay[:, None] * variables + torch.arange(variables)) * HOURS_IN_KEY
        start, end = (self.hour - self.window)[:, None], self.hour[:, None]
        first, low, high = (
            torch.searchsorted(self.event_keys, series + hour, right=True)
            for hour in (0, start.clamp(min=0), end)
        )
        low = torch.maximum(first, low - 1)
        example, variable = (high > low).nonzero().T
        low, counts = low[example, variable], (high - low)[example, variable]
        offsets = offsets_of(counts)
        events = (low - offsets[:-1]).repeat_interleave(counts) + torch.arange(int(offsets[-1]))
        hours, values = self.event_features[events].T
        elapsed = (hours - start[example, 0].repeat_interleave(counts)).clamp_(min=0) / self.window
        graphs = Graphs(
            self.static,
            self.is_lab,
            node_offsets=offsets_of(example.bincount(minlength=len(self))),
            node_variable=variable,
            node_features=torch.empty(0),
            edge_offsets=offsets,
            edge_features=torch.stack([elapsed, values], dim=1),
            is_medication=self.is_medication,
        )
        return graphs.with_values(values)

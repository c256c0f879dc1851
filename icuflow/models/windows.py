"""Windows of daily values: views into one table of days, filled in a batch at a time."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import embedding

from icuflow.day_keys import DAYS_IN_KEY, NEVER
from icuflow.models.inputs import Inputs

_LONGEST_GAP = 7


@dataclass(frozen=True)
class Windows(Inputs):
    origin_key: Tensor
    last: Tensor
    """[origin, target]: the latest value as a z-score, not winsorised."""
    spread: Tensor
    """[origin, target]: how far the target has usually moved between measurements."""

    day_keys: Tensor
    day_values: Tensor
    day_days_since: Tensor
    unmeasured: Tensor
    """By variable: the value of a day with no entry for a volume, NaN for what is carried."""
    target_variable: Tensor
    horizon_days: Tensor
    history_days: int

    def take(self, stays: Tensor) -> Self:
        return replace(
            self,
            static=self.static[stays],
            origin_key=self.origin_key[stays],
            last=self.last[stays],
            spread=self.spread[stays],
        )

    @property
    def outputs(self) -> tuple[int, int]:
        return len(self.target_variable), len(self.horizon_days)

    def at_origin(self) -> Tensor:
        return self.day_values[torch.searchsorted(self.day_keys, self.origin_key)]

    def dense(self) -> tuple[Tensor, Tensor, Tensor]:
        """[origin, day, variable]: values, whether each was measured, and the days since it was."""
        back = torch.arange(self.history_days - 1, -1, -1, device=self.origin_key.device)
        is_on_record = self.origin_key[:, None] % DAYS_IN_KEY >= back
        keys = self.origin_key[:, None] - back
        rows = (torch.searchsorted(self.day_keys, keys, right=True) - 1).clamp(min=0)
        waited = torch.where(is_on_record, keys - self.day_keys[rows], NEVER)
        values = embedding(rows, self.day_values).mul_(is_on_record[..., None].float())
        days_since = embedding(rows, self.day_days_since).float().add_(waited[..., None].float())
        mask = days_since.clamp_(max=NEVER) == 0
        _interpolate(values, days_since, waited == 0)
        if self.unmeasured.isfinite().any():
            values = torch.where(mask | self.unmeasured.isnan(), values, self.unmeasured)
        return values, mask, days_since


def _interpolate(values: Tensor, days_since: Tensor, is_measured_day: Tensor) -> None:
    """Fill short gaps in place. Each ends inside its window, so its end was known at the origin."""
    origin, before = is_measured_day[:, 1:].nonzero().T
    gaps = days_since[origin, before] + 1
    ends_gap = (days_since[origin, before + 1] == 0) & (gaps > 1) & (gaps <= _LONGEST_GAP)
    cell, variable = ends_gap.nonzero().T
    origin, end, gap = origin[cell], before[cell] + 1, gaps[cell, variable]
    last, first = values[origin, end, variable], values[origin, end - 1, variable]
    back = torch.arange(1, _LONGEST_GAP, device=values.device)
    which, step = ((back < gap[:, None]) & (back <= end[:, None])).nonzero().T
    line = torch.lerp(last[which], first[which], back[step] / gap[which])
    values[origin[which], end[which] - back[step], variable[which]] = line

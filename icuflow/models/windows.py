"""Windows of daily values: views into one table of days, filled in a batch at a time."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from icuflow.models.inputs import Inputs

_DAYS_IN_KEY = 2**20
_NEVER = torch.iinfo(torch.int16).max
_LONGEST_INTERPOLATED_GAP = 7


@dataclass(frozen=True)
class Windows(Inputs):
    """A key is a record's number times 2**20, plus the day of that record."""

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
        day = torch.arange(self.history_days, device=self.origin_key.device)
        back = self.history_days - 1 - day
        is_on_record = (self.origin_key[:, None] % _DAYS_IN_KEY >= back)[..., None]
        keys = self.origin_key[:, None] - back
        rows = (torch.searchsorted(self.day_keys, keys, right=True) - 1).clamp(min=0)
        waited = (keys - self.day_keys[rows]).clamp(0, _NEVER).float()[..., None]
        days_since = torch.where(is_on_record, self.day_days_since[rows] + waited, _NEVER)
        values, mask = self.day_values[rows] * is_on_record, days_since == 0

        # The next measurement is looked for inside the window only, so it was known at the origin.
        # A short gap has it within a few days, nearest last.
        filled = values.clone()
        for ahead in range(min(_LONGEST_INTERPOLATED_GAP, self.history_days) - 1, 0, -1):
            since = days_since[:, :-ahead]
            bridges = mask[:, ahead:] & (since + ahead <= _LONGEST_INTERPOLATED_GAP)
            line = torch.lerp(values[:, :-ahead], values[:, ahead:], since / (since + ahead))
            filled[:, :-ahead] = torch.where(bridges, line, filled[:, :-ahead])
        return (
            torch.where(mask | self.unmeasured.isnan(), filled, self.unmeasured),
            mask,
            days_since,
        )

"""A part of a formula: which rows its window holds at each moment, and their statistic."""

from dataclasses import dataclass, replace

import numpy as np

from icuflow.pipeline.concepts.derivation import Part
from icuflow.pipeline.derivation import ranges
from icuflow.pipeline.derivation.timeline import HOUR, NEVER, ROOM, Rows, arrival_of

_EXTREMES = {"min": -1, "max": 1}


@dataclass(frozen=True)
class Window:
    """Each row is in the windows of the times from `start` up to `end`, while it is known."""

    take: str
    rows: Rows
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def of(cls, part: Part, rows: Rows, holds_its_start: bool = False) -> Window:
        values = rows.value
        if part.if_unknown is not None:
            values = np.nan_to_num(values, nan=part.if_unknown)
        rows = replace(rows, value=values)[~np.isnan(values)]
        if part.cuts:
            points = np.array(part.points)[np.searchsorted(part.cuts, rows.value, "right")]
            rows = replace(rows, value=points)
        never, after = arrival_of(rows.known) + NEVER, round(part.hours_after * HOUR)
        length = ROOM if part.hours is None else round(part.hours * HOUR)
        if rows.is_state and length:
            # A state is looked up as it was known, so it can only be looked back on.
            start = rows.known - min(after, 0)
            end = rows.until + (length if part.take in _EXTREMES else -min(after, 0))
            if part.take not in ("last", *_EXTREMES):  # these count its changes
                end = start + length
        else:
            # A volume is of the time before it, so a sum never holds the window's very start.
            is_closed = holds_its_start and part.take != "sum"
            start, end = rows.time - after, rows.time + max(1, length + is_closed)
        rows = replace(rows, until=never) if rows.is_state else rows
        return cls(part.take, rows, start, np.minimum(end, never))

    @property
    def while_known(self) -> tuple[np.ndarray, np.ndarray]:
        """The moments from and up to which each row is in the window that ends then."""
        return np.maximum(self.start, self.rows.known), np.minimum(self.end, self.rows.until)

    def as_of(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The statistic at each moment, and since when it has been so if it changed then."""
        low, high = map(moments.searchsorted, self.while_known)
        values, rows = self._statistic(np.arange(len(low)), low, high, moments)
        is_new = (rows >= 0) & (np.append(low, -1)[rows] == np.arange(len(moments)))
        return values, np.where(is_new, np.append(self.rows.time, 0)[rows], moments)

    def revisions(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a place among the times, and a moment when its window gained or lost a row."""
        rows, places = ranges.members(*self._ranges(times)[:2])
        return np.tile(places, 2), np.append(self.rows.known[rows], self.rows.until[rows])

    def around(self, times: np.ndarray, seen_at: np.ndarray) -> np.ndarray:
        """The statistic of each time's window, as it looked at a moment that is no earlier."""
        low, settled, high = self._ranges(times)
        rows, places = ranges.members(low, settled)
        is_seen = (self.rows.known[rows] <= seen_at[places]) & (
            seen_at[places] < self.rows.until[rows]
        )
        rows, places = np.append(np.arange(len(low)), rows[is_seen]), places[is_seen]
        low, high = np.append(settled, places), np.append(high, places + 1)
        return self._statistic(rows, low, high, times)[0]

    def _ranges(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the second of these places on, a row was known in time and never revised."""
        low, high = times.searchsorted(self.start), times.searchsorted(self.end)
        is_final = self.rows.until == arrival_of(self.rows.known) + NEVER
        settled = np.where(is_final, times.searchsorted(self.rows.known), high)
        return low, np.minimum(np.maximum(settled, low), high), high

    def _statistic(
        self, rows: np.ndarray, low: np.ndarray, high: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """With the row that decides it, or -1. Of equal extremes, that is the earliest."""
        values, order = self.rows.value, np.arange(len(self.rows.value))
        if self.take in _EXTREMES:
            order = np.argsort(-_EXTREMES[self.take] * values, kind="stable")[::-1]
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        best = np.append(order, -1)[ranges.greatest(low, high, ranks[rows], len(times))]

        def total(terms: np.ndarray) -> np.ndarray:
            return np.where(best < 0, np.nan, ranges.total(low, high, terms, len(times)))

        match self.take:
            case "sum":
                return total(values[rows]), best
            case "count":
                return total(np.ones(len(rows))), best
            case "mean":
                return total(values[rows]) / total(np.ones(len(rows))), best
            case "hours_since":
                since = times - np.append(self.rows.time, 0)[best]
                return np.where(best < 0, np.nan, since / HOUR), best
        return np.append(values, np.nan)[best], best

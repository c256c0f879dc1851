"""Works a formula out for many stays, anew whenever one of its parts becomes known or lapses."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.concepts.derivation import Part
from icuflow.pipeline.derivation.ranges import distinct
from icuflow.pipeline.derivation.timeline import HOUR, NEVER, ROOM, Rows, arrival_of
from icuflow.pipeline.derivation.windows import Window

_AT_THAT_TIME = Part(hours=0)
_parsed = cache(pl.sql_expr)


@dataclass(frozen=True)
class Formula:
    name: str
    expression: str
    parts: dict[str, Part]
    at: list[str]
    is_state: bool
    first_hours: float | None

    @classmethod
    def of(cls, name: str, concept: dict[str, Any]) -> Formula:
        parts = {key: Part(**{"of": key} | part) for key, part in concept["parts"].items()}
        at = concept.get("at") or sorted({str(part.of) for part in parts.values()})
        is_state = "state" in concept
        return cls(name, concept["formula"], parts, at, is_state, concept.get("first_hours"))

    def compute(self, known: dict[str, Rows], arrivals: np.ndarray, ends: np.ndarray) -> Rows:
        """`known` lacks the concepts that the source does. The others are by stay."""
        windows = {
            key: self._window(part, known[str(part.of)])
            for key, part in self.parts.items()
            if part.of in known
        }
        if not self.is_state:
            anchors = [Window.of(_AT_THAT_TIME, known[name]) for name in self.at if name in known]
            return self._measurements(windows, anchors)
        if self.first_hours:
            arrivals, ends = arrivals + round(self.first_hours * HOUR), arrivals + NEVER - 1
        return self._changes(windows, arrivals, ends)

    def evaluate(self, values: dict[str, np.ndarray], size: int) -> np.ndarray:
        columns = [
            pl.Series(key, values.get(key, np.full(size, part.if_absent, float)), nan_to_null=True)
            for key, part in self.parts.items()
        ]
        try:
            found = pl.DataFrame(columns).with_columns(
                _parsed(self.expression).cast(pl.Float64).round(6).alias("=")
            )
        except pl.exceptions.PolarsError as error:
            raise UserError(
                f"concepts.{self.name}.formula: {str(error).splitlines()[0]}. It is an SQL "
                f"expression over the parts {', '.join(self.parts)}."
            ) from None
        return found["="].to_numpy()

    def _window(self, part: Part, rows: Rows) -> Window:
        if not self.first_hours:
            return Window.of(part, rows, holds_its_start=not self.is_state)
        arrival = arrival_of(rows.known)
        end = arrival + round(self.first_hours * HOUR)
        if rows.is_state:
            until = np.where(rows.until > end, arrival + NEVER, rows.until)
            rows = replace(rows, until=until)[rows.known <= end]
        else:
            start = end - round((part.hours or self.first_hours) * HOUR)
            rows = rows[(start <= rows.time) & (rows.time <= end)]
        return Window.of(part.model_copy(update={"hours": None}), rows)

    def _changes(self, windows: dict[str, Window], starts: np.ndarray, ends: np.ndarray) -> Rows:
        moments = distinct(starts, *(x for window in windows.values() for x in window.while_known))
        stay = moments // ROOM
        moments = moments[(starts[stay] <= moments) & (moments <= ends[stay])]
        is_first = np.diff(moments // ROOM, prepend=-1) > 0
        values, time = {}, np.zeros_like(moments)
        for key, window in windows.items():
            values[key], since = window.as_of(moments)
            time = np.maximum(time, since * _differs(values[key], is_first))
        result = self.evaluate(values, len(moments))
        time = np.where((time == 0) | (is_first & bool(self.first_hours)), moments, time)
        kept = _differs(result, is_first)
        return Rows.of_state(time[kept], moments[kept], result[kept])

    def _measurements(self, windows: dict[str, Window], anchors: list[Window]) -> Rows:
        """A value for each time, and a revision of it whenever a part of it is filed late."""
        times = distinct(Rows.none().time, *(anchor.start for anchor in anchors))
        arrival = arrival_of(times)
        earliest, looks = np.maximum(times, arrival), []
        for places, moments in (x.revisions(times) for x in [*windows.values(), *anchors]):
            is_later = (moments > earliest[places]) & (moments < arrival[places] + NEVER)
            looks.append(places[is_later] * ROOM + moments[is_later] % ROOM)
        place, offset = np.divmod(
            distinct(np.arange(len(times)) * ROOM + earliest % ROOM, *looks), ROOM
        )
        times, seen_at = times[place], times[place] // ROOM * ROOM + offset
        values = {key: window.around(times, seen_at) for key, window in windows.items()}
        is_anchored = np.zeros(len(times), bool)
        for anchor in anchors:
            is_anchored |= ~np.isnan(anchor.around(times, seen_at))
        result = np.where(is_anchored, self.evaluate(values, len(times)), np.nan)
        kept = _differs(result, np.diff(place, prepend=-1) > 0)
        times, seen_at, result = times[kept], seen_at[kept], result[kept]
        is_last = np.diff(times, append=-1) != 0
        until = np.where(is_last, arrival_of(times) + NEVER, np.roll(seen_at, -1))
        return Rows(times, seen_at, until, result, False)[~np.isnan(result)]


def _differs(values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """From the value before. Before the first of a run, it is unknown."""
    before = np.where(is_first, np.nan, np.roll(values, 1))
    return (values != before) & ~(np.isnan(values) & np.isnan(before))


def check_formula(name: str, concept: dict[str, Any]) -> None:
    """An aggregate, such as avg(x), would mix patients."""
    formula = Formula.of(name, concept)
    samples = np.random.default_rng(0).lognormal(1, 3, (len(formula.parts), 20))
    together = formula.evaluate(dict(zip(formula.parts, samples, strict=True)), 20)
    alone = [
        formula.evaluate(dict(zip(formula.parts, sample[:, None], strict=True)), 1)
        for sample in samples.T
    ]
    if not np.allclose(together, np.concatenate(alone), equal_nan=True):
        raise UserError(f"concepts.{name}.formula: looks at other rows. Use a part's `take`.")

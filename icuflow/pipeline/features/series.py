"""Observations as arrays, a few examples at a time, and statistics of each variable's series."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

_ROWS_AT_ONCE = 3_000_000


def series_in_parts(
    observations: Path, examples: pl.DataFrame, variables: list[str]
) -> Iterator[Series]:
    """In the order of the examples. Even with none, there is one part."""
    rows = pq.read_metadata(observations).num_rows
    at_once = max(1, examples.height * _ROWS_AT_ONCE // max(1, rows))
    for start in range(0, max(1, examples.height), at_once):
        yield Series.read(observations, examples[start : start + at_once], variables)


@dataclass(frozen=True)
class Series:
    """All measurements end to end. One series is one variable in one stay, in time order."""

    example_ids: np.ndarray
    stay: np.ndarray
    """For each series, its place among those."""
    variable: np.ndarray
    starts: np.ndarray
    elapsed: np.ndarray
    """What was known on arrival keeps its order, but counts as time 0."""
    values: np.ndarray
    lapses: tuple[np.ndarray, np.ndarray]
    """The indices of states' values that became unknown rather than changed, and when."""

    @classmethod
    def read(cls, observations: Path, examples: pl.DataFrame, variables: list[str]) -> Series:
        key, ids = pl.nth(0), examples["example_id"]
        is_chosen = key.is_between(ids.min(), ids.max()) & key.is_in(ids.implode())
        rows = pl.scan_parquet(observations, glob=False).filter(
            is_chosen, pl.col("concept").is_in(variables)
        )
        return cls.of(rows.cast({"concept": pl.Enum(variables)}).collect(), examples, variables)

    @classmethod
    def of(cls, rows: pl.DataFrame, examples: pl.DataFrame, variables: list[str]) -> Series:
        """From observations of only these examples and variables."""
        keys, concepts, elapsed, values = rows.get_columns()
        ids = examples["example_id"].to_numpy()
        stay = np.searchsorted(ids, keys.to_numpy())
        series = stay * len(variables) + concepts.cast(pl.Enum(variables)).to_physical().to_numpy()
        order = np.argsort(series, kind="stable")  # the file is in time order within each series
        lapses = order[:0], np.empty(0)
        if values.has_nulls():
            is_unknown = values.is_null().to_numpy()[order]
            is_next = np.diff(series[order]) == 0
            before = np.flatnonzero(is_unknown[1:] & ~is_unknown[:-1] & is_next)
            lapses = (~is_unknown).cumsum()[before] - 1, elapsed.to_numpy()[order[before + 1]]
            order = order[~is_unknown]
        series = series[order]
        starts = np.flatnonzero(np.diff(series, prepend=-1))
        stay, variable = np.divmod(series[starts], len(variables))
        times = np.maximum(elapsed.to_numpy()[order], 0)
        return cls(ids, stay, variable, starts, times, values.to_numpy()[order], lapses)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.values))

    @property
    def ends(self) -> np.ndarray:
        """The index of each series' last measurement."""
        return self.starts + self.counts - 1

    def held_until(self, length: float) -> np.ndarray:
        """For each value of a state, when it stopped holding."""
        until = np.roll(self.elapsed, -1)
        until[self.ends], until[self.lapses[0]] = length, self.lapses[1]
        return until

    def each(self, per_series: np.ndarray) -> np.ndarray:
        return np.repeat(per_series, self.counts)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)

    def statistics(self, values: np.ndarray) -> dict[str, np.ndarray]:
        mean = self.total(values) / self.counts
        return {
            "last": values[self.ends],
            "mean": mean,
            "std": np.sqrt(self.total((values - self.each(mean)) ** 2) / self.counts),
            "min": np.minimum.reduceat(values, self.starts),
            "max": np.maximum.reduceat(values, self.starts),
            "count": self.counts,
        }

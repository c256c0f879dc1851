"""Intervals from resamples of patients. A resample is a weight for each, so many score at once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

RESAMPLES = 1000
Measure = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From weights as [patient, resample] to each metric by resample, NaN where it has no value."""

_CELLS_AT_ONCE = 1_000_000
_SCHEMA = {
    "metric": pl.String,
    **dict.fromkeys(["value", "low", "high"], pl.Float64),
    "note": pl.String,
}


@lru_cache(maxsize=1)
def _weights(patients: int) -> list[np.ndarray]:
    """The same for every model, which is what pairs their differences."""
    random, at_once = np.random.default_rng(0), max(8, _CELLS_AT_ONCE // patients)
    counts = np.empty((RESAMPLES, patients), np.uint8)
    for row in counts:
        row[:] = np.bincount(random.integers(patients, size=patients), minlength=patients)
    return [counts[start : start + at_once].T.copy() for start in range(0, RESAMPLES, at_once)]


def people_of(rows: pl.DataFrame) -> sparse.csr_array:
    """[row, person]: each row's weight. It turns sums over rows into sums over people, who are then
    resampled with all their rows."""
    first_rows = rows.select(pl.int_range(pl.len()).alias("row"), "subject_id")
    person = first_rows.select(pl.col("row").min().over("subject_id").rank("dense") - 1).to_series()
    weight = rows["weight"].to_numpy() if "weight" in rows else np.ones(rows.height)
    return sparse.csr_array((weight, person.to_numpy(), np.arange(len(rows) + 1)))


def observed(measure: Measure, patients: int) -> dict[str, np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return measure(np.ones((patients, 1)))


def resampled(measure: Measure, patients: int) -> dict[str, np.ndarray]:
    """Each metric for the patients as they are, and then for each resample."""
    parts = [observed(measure, patients)]
    with np.errstate(divide="ignore", invalid="ignore"):
        parts += [measure(weights.astype(float)) for weights in _weights(patients)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def with_intervals(
    values: dict[str, np.ndarray], why_no_value: str = "too few patients", why_no_interval: str = ""
) -> pl.DataFrame:
    """A row per metric: `value`, its 95% interval `low` to `high`, and a `note` if it has none."""
    rows: list[tuple[Any, ...]] = []
    for name, draws in values.items():
        value, others = draws[0], draws[1:][np.isfinite(draws[1:])]
        if not np.isfinite(value):
            rows.append((name, None, None, None, f"cannot be estimated: {why_no_value}"))
        elif why_no_interval or not others.size:
            note = f"the interval cannot be estimated: {why_no_interval or why_no_value}"
            rows.append((name, value, None, None, note))
        else:
            rows.append((name, value, *np.percentile(others, [2.5, 97.5]), None))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def not_estimated(metrics: tuple[str, ...], reason: str) -> pl.DataFrame:
    return with_intervals(dict.fromkeys(metrics, np.array([np.nan])), reason)


def labelled(rows: pl.DataFrame, **keys: Any) -> pl.DataFrame:
    """With constant columns in front."""
    types = {name: pl.Int64 if isinstance(key, int) else None for name, key in keys.items()}
    constants = {name: pl.lit(key, types[name]) for name, key in keys.items()}
    return rows.with_columns(**constants).select(*keys, *rows.columns)

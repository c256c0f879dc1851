"""Intervals from resamples of patients. A resample is a weight for each, so many score at once."""

from collections.abc import Callable

import numpy as np
import polars as pl

RESAMPLES = 1000
_CELLS_AT_ONCE = 1_000_000
_SCHEMA = {
    "metric": pl.String,
    **dict.fromkeys(["value", "low", "high"], pl.Float64),
    "note": pl.String,
}


def with_intervals(
    measure: Callable[[np.ndarray], dict[str, np.ndarray]],
    patients: int,
    why_no_value: str,
    why_no_interval: str | None,
) -> pl.DataFrame:
    """`measure` maps weights [resample, patient] to each metric, NaN where it has no value."""
    random, parts = np.random.default_rng(0), []
    at_once = max(1, _CELLS_AT_ONCE // patients)
    for start in range(0, 0 if why_no_interval else RESAMPLES, at_once):
        count = min(at_once, RESAMPLES - start)
        draws = (
            random.integers(patients, size=(count, patients)) + patients * np.arange(count)[:, None]
        )
        weights = np.bincount(draws.ravel(), minlength=count * patients).reshape(count, patients)
        parts.append(measure(weights.astype(float)))

    rows: list[tuple[object, ...]] = []
    for name, [value] in measure(np.ones((1, patients))).items():
        if not np.isfinite(value):
            rows.append((name, None, None, None, f"cannot be estimated: {why_no_value}"))
        elif why_no_interval:
            rows.append(
                (name, value, None, None, f"the interval cannot be estimated: {why_no_interval}")
            )
        else:
            resampled = np.concatenate([part[name] for part in parts])
            bounds = np.percentile(resampled[np.isfinite(resampled)], [2.5, 97.5])
            rows.append((name, value, *bounds, None))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def not_estimated(metrics: tuple[str, ...], reason: str) -> pl.DataFrame:
    rows = [(name, None, None, None, f"cannot be estimated: {reason}") for name in metrics]
    return pl.DataFrame(rows, _SCHEMA, orient="row")

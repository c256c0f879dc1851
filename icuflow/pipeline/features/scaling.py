"""Z-scores, fitted on training patients only, with the extremes compressed or clipped."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.features.observations import Series, concepts_in, keys_of
from icuflow.pipeline.features.single_inputs import check_single_inputs
from icuflow.pipeline.store.step import Build, Summary

Variables = np.ndarray | slice


@dataclass(frozen=True)
class Scaler:
    """One entry per variable. Past `low` and `high`, a z-score grows only as a logarithm does,
    times `tail`. With a tail of 0 that is winsorising."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    tail: np.ndarray

    def apply(self, values: np.ndarray, variable: Variables = slice(None)) -> np.ndarray:
        """Variables run along the last axis, unless `variable` gives that of each value."""
        std, inside = self.std[variable], np.clip(values, self.low[variable], self.high[variable])
        beyond = (values - inside) / std
        np.arcsinh(beyond, out=beyond, where=np.abs(beyond) > 0)
        return (inside - self.mean[variable]) / std + self.tail[variable] * beyond

    def restore(self, scores: np.ndarray, variable: Variables = slice(None)) -> np.ndarray:
        """In clinical units. What was clipped comes back as its bound."""
        mean, std = self.mean[variable], self.std[variable]
        inside = np.clip(
            scores, (self.low[variable] - mean) / std, (self.high[variable] - mean) / std
        )
        return mean + std * (inside + self.tail[variable] * np.sinh(scores - inside))


def fit_variable(values: np.ndarray, extremes: str) -> dict[str, float]:
    values, tail = values[~np.isnan(values)], float(extremes == "compress")
    if not values.size:
        return {"low": 0.0, "high": 0.0, "mean": 0.0, "std": 1.0, "tail": 0.0}
    low, high = np.percentile(values, [1, 99])
    least_std = 0.0
    if low == high or np.isin(values, (0, 1)).all():
        # A flag or a rare count has no extremes. Its rare value must not get a huge z-score.
        low, high = values.min(), values.max()
        least_std = (high - low) / 4
    clipped = np.clip(values, low, high)
    std = max(clipped.std(), least_std) if high > low else 1.0
    return {"low": low, "high": high, "mean": clipped.mean(), "std": std, "tail": tail}


def read_scaler(path: Path, part: str) -> tuple[list[str], Scaler]:
    """The variables and their scaler, for a part such as "hourly" or "events"."""
    fitted = json.loads(path.read_bytes())[part]
    columns = ("low", "high", "mean", "std", "tail")
    return list(fitted), Scaler(*(np.array([v[c] for v in fitted.values()]) for c in columns))


def fit_scaling(
    build: Build,
    cohort: Path,
    observations: Path,
    hourly: Path,
    extremes: str,
    trusted: list[str],
    may_leak: bool,
) -> Summary:
    """A concept that no training patient has is no variable: a model could learn nothing of it."""
    training = pl.read_parquet(cohort, glob=False).filter(split="train")
    concepts, keys = concepts_in(observations), keys_of(training)
    series = Series.read(observations, training, concepts)
    variable_of_value = series.each(series.variable)
    observed = {concepts[index]: index for index in np.unique(series.variable)}
    if not observed:
        raise UserError("No training patient has a value of any concept in the window.")
    hours = pl.scan_parquet(hourly, glob=False).filter(pl.col(keys.name).is_in(keys.implode()))
    fitted = {
        "events": {
            name: fit_variable(series.values[variable_of_value == index], extremes)
            for name, index in observed.items()
        },
        "hourly": {
            name: fit_variable(hours.select(name).drop_nulls().collect()[name].to_numpy(), extremes)
            for name in observed
        },
        "static": {"age": fit_variable(training["age"].to_numpy(), extremes)},
    }
    build.out.write_text(json.dumps(fitted, indent=1))
    check = check_single_inputs(training, series, concepts, trusted, may_leak)
    return Summary(
        {"variables": len(observed), "training patients": training.height}, checks=[check]
    )

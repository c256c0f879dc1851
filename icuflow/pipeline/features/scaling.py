"""Winsorising and z-scores, fitted on training patients only."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.features.observations import Series, concepts_in, keys_of
from icuflow.pipeline.store.step import Build, Summary


@dataclass(frozen=True)
class Scaler:
    """One entry per variable."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    std: np.ndarray

    def apply(self, values: np.ndarray, variable: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Variables run along the last axis, unless `variable` gives that of each value."""
        clipped = np.clip(values, self.low[variable], self.high[variable])
        return (clipped - self.mean[variable]) / self.std[variable]


def fit_variable(values: np.ndarray) -> dict[str, float]:
    values = values[~np.isnan(values)]
    if not values.size:
        return {"low": 0.0, "high": 0.0, "mean": 0.0, "std": 1.0}
    low, high = np.percentile(values, [1, 99])
    clipped = np.clip(values, low, high)
    std = clipped.std() if high > low else 1.0
    return {"low": low, "high": high, "mean": clipped.mean(), "std": std}


def read_scaler(path: Path, part: str) -> tuple[list[str], Scaler]:
    """The variables and their scaler, for a part such as "hourly" or "events"."""
    fitted = json.loads(path.read_bytes())[part]
    columns = ("low", "high", "mean", "std")
    return list(fitted), Scaler(*(np.array([v[c] for v in fitted.values()]) for c in columns))


def fit_scaling(build: Build, cohort: Path, observations: Path, hourly: Path) -> Summary:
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
            name: fit_variable(series.values[variable_of_value == index])
            for name, index in observed.items()
        },
        "hourly": {
            name: fit_variable(hours.select(name).drop_nulls().collect()[name].to_numpy())
            for name in observed
        },
        "static": {"age": fit_variable(training["age"].to_numpy())},
    }
    build.out.write_text(json.dumps(fitted, indent=1))
    return Summary({"variables": len(observed), "training patients": training.height})

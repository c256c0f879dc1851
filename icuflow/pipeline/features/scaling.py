"""Z-scores, fitted on training patients only, with the extremes compressed or clipped."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.splits.partition import training_examples
from icuflow.store.step import Build, Summary

Scaling = Path | dict[str, Any]
"""`scaling.json`, or what it holds."""
Variables = np.ndarray | slice
TrainingValues = Callable[[pl.DataFrame, dict[str, Path]], Iterator[tuple[str, str, np.ndarray]]]
"""From the training examples and a task's tables: each part of the scaling, variable and values."""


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


def read_scaler(scaling: Scaling, part: str) -> tuple[list[str], Scaler]:
    """The variables and their scaler, for a part such as "hourly" or "events"."""
    fitted = (json.loads(scaling.read_bytes()) if isinstance(scaling, Path) else scaling)[part]
    columns = ("low", "high", "mean", "std", "tail")
    return list(fitted), Scaler(*(np.array([v[c] for v in fitted.values()]) for c in columns))


def fit_scaling(
    build: Build,
    partition: Path,
    tables: dict[str, Path],
    training_values: TrainingValues,
    extremes: str,
    targets: list[str],
) -> Summary:
    """A concept that no training patient has is no variable: a model could learn nothing of it."""
    training = training_examples(partition)
    fitted: dict[str, dict[str, dict[str, float]]] = {}
    variables = {}
    for part, name, values in training_values(training, tables):
        variables[name] = fitted.setdefault(part, {})[name] = fit_variable(values, extremes)
    if not variables:
        raise UserError("No training patient has a value of any concept in the window.")
    if targets:  # never bounded: an extreme is what we most want to forecast
        fitted["targets"] = {name: variables[name] | {"low": -1e9, "high": 1e9} for name in targets}
    fitted["static"] = {"age": fit_variable(training["age"].to_numpy(), extremes)}
    build.out.write_text(json.dumps(fitted, indent=1))
    return Summary({"variables": len(variables)})

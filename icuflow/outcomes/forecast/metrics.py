"""Errors of a forecast, its skill against the last value, and the coverage of its intervals."""

from collections.abc import Callable

import numpy as np
import polars as pl

from icuflow.pipeline.evaluation import bootstrap

METRICS = ("mae", "rmse", "mse", "mae_z", "rmse_z", "mse_z", "skill", "coverage", "width")
_POWERS = {"mae": 1, "rmse": 1, "mse": 2}
# Resamples of fewer patients give ranges that only look precise.
_FEWEST_PATIENTS = 5


def error_measure(predictions: pl.DataFrame, baseline: str) -> tuple[bootstrap.Measure, int]:
    """Means over predictions. `baseline` names the column that skill is measured against."""
    label, predicted, simple, low, high = (
        predictions[name].to_numpy() for name in ("label", "prediction", baseline, "low", "high")
    )
    error, people = np.abs(predicted - label), bootstrap.people_of(predictions)
    is_covered = np.where(np.isnan(low), np.nan, (low <= label) & (label <= high))
    terms = (np.ones_like(error), error, error**2, np.abs(simple - label), is_covered, high - low)
    totals = np.array(terms) @ people

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        sums = totals @ weights
        mae, mse, simple_mae, coverage, width = sums[1:] / sums[0]
        errors = {"mae": mae, "rmse": mse**0.5, "mse": mse, f"mae_of_{baseline}": simple_mae}
        return errors | {"skill": 1 - mae / simple_mae, "coverage": coverage, "width": width}

    return measure, people.shape[1]


def forecast_measure(predictions: pl.DataFrame) -> tuple[bootstrap.Measure, int]:
    errors, people = error_measure(predictions, "last_value")
    std = predictions[0, "target_std"]

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        found = errors(weights)
        found |= {f"{name}_z": found[name] / std**n for name, n in _POWERS.items()}
        return {name: found[name] for name in METRICS}

    return measure, people


def with_notes(
    measure: Callable[[pl.DataFrame], tuple[bootstrap.Measure, int]],
    names: tuple[str, ...],
    predictions: pl.DataFrame,
    why_none: str,
) -> pl.DataFrame:
    patients = predictions["subject_id"].n_unique()
    metrics = bootstrap.not_estimated(names, why_none)
    if patients:
        metrics = bootstrap.with_intervals(
            bootstrap.resampled(*measure(predictions)),
            "too few validation patients for a conformal interval"
            if predictions[0, "low"] is None
            else "the target never changes",
            f"under {_FEWEST_PATIENTS} patients" if patients < _FEWEST_PATIENTS else "",
        )
    return metrics.with_columns(patients=pl.lit(patients, pl.Int64))


def forecast_metrics(predictions: pl.DataFrame, why_none: str = "no forecasts") -> pl.DataFrame:
    metrics = with_notes(forecast_measure, METRICS, predictions, why_none)
    return metrics.with_columns(forecasts=pl.lit(predictions.height, pl.Int64))

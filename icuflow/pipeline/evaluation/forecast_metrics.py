"""Errors of a forecast, its skill against the last value, and the coverage of its intervals."""

import numpy as np
import polars as pl

from icuflow.pipeline.evaluation.bootstrap import not_estimated, with_intervals

METRICS = ("mae", "rmse", "mse", "mae_z", "rmse_z", "mse_z", "skill", "coverage", "width")
# Resamples of fewer patients give ranges that only look precise.
_FEWEST_PATIENTS = 5


def forecast_metrics(predictions: pl.DataFrame, std: float, why_none: str) -> pl.DataFrame:
    """Means over forecasts. A patient's forecasts are alike, so whole patients are resampled."""
    patients, patient = np.unique(predictions["subject_id"].to_numpy(), return_inverse=True)
    counts = {
        "patients": pl.lit(len(patients), pl.Int64),
        "forecasts": pl.lit(len(patient), pl.Int64),
    }
    if predictions.is_empty():
        return not_estimated(METRICS, why_none).with_columns(**counts)
    label, forecast, last, low, high = (
        predictions[name].to_numpy()
        for name in ("label", "prediction", "last_value", "low", "high")
    )
    error = np.abs(forecast - label)
    is_covered = np.where(np.isnan(low), np.nan, (low <= label) & (label <= high))
    terms = (np.ones_like(error), error, error**2, np.abs(last - label), is_covered, high - low)
    totals = np.column_stack([np.bincount(patient, term) for term in terms])

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        sums = weights @ totals
        mae, mse, baseline, coverage, width = (sums[:, 1:] / sums[:, :1]).T
        with np.errstate(divide="ignore", invalid="ignore"):
            skill = 1 - mae / baseline
        values = (
            mae,
            mse**0.5,
            mse,
            mae / std,
            mse**0.5 / std,
            mse / std**2,
            skill,
            coverage,
            width,
        )
        return dict(zip(METRICS, values, strict=True))

    why_no_interval = (
        f"under {_FEWEST_PATIENTS} patients" if len(patients) < _FEWEST_PATIENTS else None
    )
    why_no_value = (
        "too few validation patients for a conformal interval"
        if np.isnan(low[0])
        else "the target never changes"
    )
    return with_intervals(measure, len(patients), why_no_value, why_no_interval).with_columns(
        **counts
    )

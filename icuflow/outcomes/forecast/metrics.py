"""Errors of a forecast, its skill against the last value, and the coverage of its intervals."""

import numpy as np
import polars as pl

from icuflow.pipeline.evaluation import bootstrap

METRICS = ("mae", "rmse", "mse", "mae_z", "rmse_z", "mse_z", "skill", "coverage", "width")
# Resamples of fewer patients give ranges that only look precise.
_FEWEST_PATIENTS = 5


def forecast_measure(predictions: pl.DataFrame) -> tuple[bootstrap.Measure, int]:
    """Means over forecasts. A patient's forecasts are alike, so whole patients are resampled."""
    patient = predictions["subject_id"].rle_id().to_numpy()  # a patient's rows lie together
    label, forecast, last, low, high = (
        predictions[name].to_numpy()
        for name in ("label", "prediction", "last_value", "low", "high")
    )
    error, std = np.abs(forecast - label), predictions[0, "target_std"]
    is_covered = np.where(np.isnan(low), np.nan, (low <= label) & (label <= high))
    terms = (np.ones_like(error), error, error**2, np.abs(last - label), is_covered, high - low)
    totals = np.array([np.bincount(patient, term) for term in terms])

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        sums = totals @ weights
        mae, mse, baseline, coverage, width = sums[1:] / sums[0]
        errors = (mae, mse**0.5, mse, mae / std, mse**0.5 / std, mse / std**2)
        return dict(zip(METRICS, (*errors, 1 - mae / baseline, coverage, width), strict=True))

    return measure, totals.shape[1]


def forecast_metrics(predictions: pl.DataFrame, why_none: str = "no forecasts") -> pl.DataFrame:
    patients = predictions["subject_id"].n_unique()
    metrics = bootstrap.not_estimated(METRICS, why_none)
    if patients:
        metrics = bootstrap.with_intervals(
            bootstrap.resampled(*forecast_measure(predictions)),
            "too few validation patients for a conformal interval"
            if predictions[0, "low"] is None
            else "the target never changes",
            f"under {_FEWEST_PATIENTS} patients" if patients < _FEWEST_PATIENTS else "",
        )
    counts = {"patients": patients, "forecasts": predictions.height}
    return metrics.with_columns(pl.lit(n, pl.Int64).alias(name) for name, n in counts.items())

"""A classifier's metrics. Each follows from weighted sums, so one product scores all resamples."""

import numpy as np
import polars as pl
from scipy import sparse

from icuflow.pipeline.evaluation import bootstrap

METRICS = ("auroc", "auprc", "brier", "ece", "f1", "accuracy", "precision", "recall")
_ECE_BINS = 15


def people_with(label: int) -> pl.Expr:
    return pl.col("subject_id").filter(pl.col("label") == label).n_unique()


RARER_OUTCOME = pl.min_horizontal(people_with(0), people_with(1))


def label_and_weight(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows["label"].to_numpy(), rows["weight"].to_numpy()


def _sums_by(kind: np.ndarray, kinds: int, terms: np.ndarray | float = 1.0) -> sparse.csc_array:
    """Times the weights, this adds up the terms of each kind of patient."""
    terms = np.broadcast_to(terms, len(kind))
    return sparse.csc_array((terms, kind, np.arange(len(kind) + 1)), (kinds, len(kind)))


def ranking_measure(label: np.ndarray, risk: np.ndarray) -> bootstrap.Measure:
    """AUROC, and AUPRC as average precision. Both change only at the risks of the positives."""
    levels = np.append(np.unique(-risk[label == 1]), np.inf)
    level = np.searchsorted(levels, -risk)
    sums = _sums_by(3 * level + (levels[level] == -risk) + label.astype(int), 3 * len(levels))

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        above, tied, hits = (sums @ weights).reshape(len(levels), 3, -1).transpose(1, 0, 2)
        false_alarms, found = np.cumsum(above + tied, axis=0), np.cumsum(hits, axis=0)
        positives = np.where(false_alarms[-1] > 0, found[-1], np.nan)
        outranked = (hits * (false_alarms - tied / 2)).sum(axis=0)
        return {
            "auroc": 1 - outranked / (positives * false_alarms[-1]),
            "auprc": (hits * found / np.maximum(found + false_alarms, 1e-9)).sum(axis=0)
            / positives,
        }

    return measure


def error_measure(label: np.ndarray, risk: np.ndarray) -> bootstrap.Measure:
    bins = np.minimum((risk * _ECE_BINS).astype(int), _ECE_BINS - 1)
    gaps, squares = _sums_by(bins, _ECE_BINS, risk - label), (risk - label) ** 2

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        total = weights.sum(axis=0)
        return {"brier": squares @ weights / total, "ece": abs(gaps @ weights).sum(axis=0) / total}

    return measure


def decision_measure(label: np.ndarray, risk: np.ndarray, threshold: float) -> bootstrap.Measure:
    """A patient at or above the threshold is called positive."""
    sums = _sums_by(2 * label.astype(int) + (risk >= threshold), 4)

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        cleared, false_alarms, missed, hits = counts = sums @ weights
        return {
            "f1": 2 * hits / (2 * hits + false_alarms + missed),
            "accuracy": (hits + cleared) / counts.sum(axis=0),
            "precision": hits / (hits + false_alarms),
            "recall": hits / (hits + missed),
            "specificity": cleared / (cleared + false_alarms),
            "npv": cleared / (cleared + missed),
        }

    return measure


def classification_measure(predictions: pl.DataFrame) -> tuple[bootstrap.Measure, int]:
    """Of all `METRICS`, with the number of patients."""
    label, risk = predictions["label"].to_numpy(), predictions["prediction"].to_numpy()
    parts = [
        ranking_measure(label, risk),
        error_measure(label, risk),
        decision_measure(label, risk, predictions[0, "threshold"]),
    ]

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        found = {name: values for part in parts for name, values in part(weights).items()}
        return {name: found[name] for name in METRICS}

    return bootstrap.by_person(measure, predictions)


def classification_metrics(predictions: pl.DataFrame) -> pl.DataFrame:
    """From `subject_id`, `label`, `weight`, `prediction` and `threshold`."""
    patients = predictions["subject_id"].n_unique()
    positives, rarer = predictions.select(people_with(1), rarer=RARER_OUTCOME).row(0)
    metrics = bootstrap.not_estimated(METRICS, "no patients")
    if patients:
        metrics = bootstrap.with_intervals(
            bootstrap.resampled(*classification_measure(predictions)),
            "nobody reaches the threshold"
            if rarer
            else f"all {patients} patients have one outcome",
            "fewer than 2 patients with one of the outcomes" if rarer < 2 else "",
        )
    counts = {"patients": patients, "positives": positives}
    return metrics.with_columns(pl.lit(n, pl.Int64).alias(name) for name, n in counts.items())

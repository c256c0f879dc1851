"""A classifier's metrics. Each follows from weighted sums, so one product scores all resamples."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from icuflow.pipeline.evaluation import bootstrap

METRICS = ("auroc", "auprc", "brier", "ece", "f1", "accuracy", "precision", "recall")
_ECE_BINS = 15
type People = sparse.csr_array | None
"""From `bootstrap.people_of`. With none, each row is a person."""


def people_with(label: int) -> pl.Expr:
    return pl.col("subject_id").filter(pl.col("label") == label).n_unique()


RARER_OUTCOME = pl.min_horizontal(people_with(0), people_with(1))


def label_and_weight(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows["label"].to_numpy(), rows["weight"].to_numpy()


def by_person(sums: Any, people: People) -> Any:
    return sums if people is None else sums @ people


def _sums_by(kind: np.ndarray, kinds: int, people: People, terms: np.ndarray | float = 1.0) -> Any:
    """Times the weights, this adds up the terms of each kind of row."""
    terms = np.broadcast_to(terms, len(kind))
    sums = sparse.csc_array((terms, kind, np.arange(len(kind) + 1)), (kinds, len(kind)))
    return by_person(sums, people)


def ranking_measure(
    label: np.ndarray, risk: np.ndarray, people: People = None
) -> bootstrap.Measure:
    """AUROC, and AUPRC as average precision. Both change only at the risks of the positives."""
    levels = np.append(np.unique(-risk[label == 1]), np.inf)
    level = np.searchsorted(levels, -risk)
    kind = 3 * level + (levels[level] == -risk) + label.astype(int)
    sums = _sums_by(kind, 3 * len(levels), people)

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


def error_measure(label: np.ndarray, risk: np.ndarray, people: People = None) -> bootstrap.Measure:
    bins = np.minimum((risk * _ECE_BINS).astype(int), _ECE_BINS - 1)
    gaps = _sums_by(bins, _ECE_BINS, people, risk - label)
    sums = by_person(np.array([(risk - label) ** 2, np.ones(len(risk))]), people)

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        squares, total = sums @ weights
        return {"brier": squares / total, "ece": abs(gaps @ weights).sum(axis=0) / total}

    return measure


def decision_measure(
    label: np.ndarray, risk: np.ndarray, threshold: float, people: People = None
) -> bootstrap.Measure:
    """A patient at or above the threshold is called positive."""
    sums = _sums_by(2 * label.astype(int) + (risk >= threshold), 4, people)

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


def utility_measure(gain: np.ndarray, is_alarm: np.ndarray, people: People) -> bootstrap.Measure:
    """What the alarms gain over silence, as a share of what the best alarms would."""
    sums = by_person(np.array([gain * is_alarm, gain.clip(0)]), people)
    return lambda weights: {"utility": np.divide(*(sums @ weights))}


def gain_of(rows: pl.DataFrame) -> np.ndarray | None:
    return rows["gain"].to_numpy() if "gain" in rows and rows["gain"].count() else None


def classification_measure(predictions: pl.DataFrame) -> tuple[bootstrap.Measure, int]:
    """Of all `METRICS`, and the utility if alarms have one, with the number of people."""
    label, risk = predictions["label"].to_numpy(), predictions["prediction"].to_numpy()
    people, threshold = bootstrap.people_of(predictions), predictions[0, "threshold"]
    parts = [
        ranking_measure(label, risk, people),
        error_measure(label, risk, people),
        decision_measure(label, risk, threshold, people),
    ]
    if (gain := gain_of(predictions)) is not None:
        parts.append(utility_measure(gain, risk >= threshold, people))

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        found = {name: values for part in parts for name, values in part(weights).items()}
        return {name: found[name] for name in (*METRICS, "utility") if name in found}

    return measure, people.shape[1]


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

"""AUROC, AUPRC, Brier score and calibration error. One sort serves all the resamples."""

from functools import partial

import numpy as np
import polars as pl

from icuflow.pipeline.evaluation.bootstrap import not_estimated, with_intervals

_ECE_BINS = 15


def weighted_metrics(
    label: np.ndarray, risk: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Each metric for each row of `weights`. Patients must be sorted by falling risk."""
    total = weights.sum(axis=1)
    last_of_tie = np.flatnonzero(np.diff(risk, append=-np.inf))
    called = np.cumsum(weights, axis=1)[:, last_of_tie]
    hits = np.cumsum(weights * label, axis=1)[:, last_of_tie]
    new_hits = np.diff(hits, axis=1, prepend=0)
    new_false_alarms = np.diff(called - hits, axis=1, prepend=0)
    cases = np.where((hits[:, -1] > 0) & (hits[:, -1] < total), hits[:, -1], np.nan)
    bins = np.minimum((risk * _ECE_BINS).astype(int), _ECE_BINS - 1)
    bin_starts = np.flatnonzero(np.diff(bins, prepend=-1))
    gaps = np.add.reduceat(weights * (risk - label), bin_starts, axis=1)
    return {
        "auroc": (new_false_alarms * (hits - new_hits / 2)).sum(axis=1) / (cases * (total - cases)),
        "auprc": (new_hits * hits / np.maximum(called, 1)).sum(axis=1) / cases,
        "brier": (weights * (risk - label) ** 2).sum(axis=1) / total,
        "ece": np.abs(gaps).sum(axis=1) / total,
    }


def classification_metrics(label: np.ndarray, risk: np.ndarray) -> pl.DataFrame:
    """A row per metric: `value`, its 95% interval `low` to `high`, and a `note` if it has none."""
    patients, positives = len(label), int(label.sum())
    counts = {"patients": pl.lit(patients, pl.Int64), "positives": pl.lit(positives, pl.Int64)}
    if not patients:
        return not_estimated(("auroc", "auprc", "brier", "ece"), "no patients").with_columns(
            **counts
        )
    order = np.lexsort((label, -risk))
    is_lopsided = min(positives, patients - positives) < 2
    return with_intervals(
        partial(weighted_metrics, label[order].astype(float), risk[order]),
        patients,
        f"all {patients} patients have the same outcome",
        "fewer than 2 patients with one of the outcomes" if is_lopsided else None,
    ).with_columns(**counts)

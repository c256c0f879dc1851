"""AUROC, AUPRC, Brier score and calibration error, with bootstrap intervals.

A resample is a weight for each patient, so that many are scored at once from a single sort.
"""

import numpy as np
import polars as pl

RESAMPLES = 1000
_ECE_BINS = 15
_CELLS_AT_ONCE = 1_000_000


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
    order = np.lexsort((label, -risk))
    label, risk, size = label[order].astype(float), risk[order], len(label)
    estimates = weighted_metrics(label, risk, np.ones((1, size)))
    random = np.random.default_rng(0)
    parts = []
    at_once = max(1, _CELLS_AT_ONCE // size)
    for start in range(0, RESAMPLES, at_once):
        count = min(at_once, RESAMPLES - start)
        draws = random.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        weights = np.bincount(draws.ravel(), minlength=count * size).reshape(count, size)
        parts.append(weighted_metrics(label, risk, weights.astype(float)))

    rows: list[tuple[object, ...]] = []
    for name, [value] in estimates.items():
        if np.isnan(value):
            note = f"cannot be estimated: all {size} stays have the same outcome"
            rows.append((name, None, None, None, note))
        elif min(label.sum(), size - label.sum()) < 2:
            note = "the interval cannot be estimated: fewer than 2 stays with one of the outcomes"
            rows.append((name, value, None, None, note))
        else:
            resampled = np.concatenate([part[name] for part in parts])
            rows.append((name, value, *np.nanpercentile(resampled, [2.5, 97.5]), None))
    bounds = dict.fromkeys(["value", "low", "high"], pl.Float64)
    return pl.DataFrame(rows, {"metric": pl.String, **bounds, "note": pl.String}, orient="row")

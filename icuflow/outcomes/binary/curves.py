"""Points of a classifier's curves, on grids or in bins, so that none stands for one patient."""

import numpy as np
import polars as pl
from sklearn.metrics import precision_recall_curve, roc_curve

from icuflow.outcomes.binary.calibration_table import STAGES
from icuflow.outcomes.binary.metrics import decision_measure, label_and_weight
from icuflow.pipeline.evaluation import bootstrap

_GRID = np.linspace(0, 1, 101)
_DECISION_THRESHOLDS = _GRID[1:81]
_OPERATING_THRESHOLDS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.5)
_FEWEST_PER_BIN = 20


def net_benefit(
    label: np.ndarray, risk: np.ndarray, thresholds: np.ndarray, weight: np.ndarray | None = None
) -> np.ndarray:
    """Vickers and Elkin (2006): true positives less weighted false ones, per patient."""
    gains = (np.where(label == 1, 1, -x / (1 - x)) * (risk >= x) for x in thresholds)
    return np.array([np.average(gain, weights=weight) for gain in gains])


def curves_table(predictions: pl.DataFrame) -> pl.DataFrame:
    (label, weight), risk = label_and_weight(predictions), predictions["prediction"].to_numpy()
    false_positive, true_positive, _ = roc_curve(label, risk, sample_weight=weight)
    precision, recall, _ = precision_recall_curve(label, risk, sample_weight=weight)
    thresholds = _DECISION_THRESHOLDS
    curves = {
        "roc": (np.r_[0, _GRID], np.r_[0, np.interp(_GRID, false_positive, true_positive)]),
        "precision-recall": (_GRID[1:], np.interp(_GRID[1:], recall[::-1], precision[::-1])),
        "net benefit": (thresholds, net_benefit(label, risk, thresholds, weight)),
        "treat all": (thresholds, net_benefit(label, np.ones(len(label)), thresholds, weight)),
    }
    bins = np.array_split(np.argsort(risk), np.clip(len(risk) // _FEWEST_PER_BIN, 1, 10))
    for stage, column in STAGES.items():
        x, y = (
            np.array([np.average(v[b], weights=weight[b]) for b in bins])
            for v in (predictions[column].to_numpy(), label)
        )
        curves[f"calibration {stage}"] = (x, y)
    return pl.concat(
        bootstrap.labelled(pl.DataFrame({"x": x, "y": y}), curve=name)
        for name, (x, y) in curves.items()
    )


def operating_points(predictions: pl.DataFrame) -> pl.DataFrame:
    """At usual thresholds, and at the one with the best F1 on held-out patients."""
    label, risk = predictions["label"].to_numpy(), predictions["prediction"].to_numpy()
    names = {
        "sensitivity": "recall",
        "specificity": "specificity",
        "ppv": "precision",
        "npv": "npv",
    }
    chosen, people, parts = predictions[0, "threshold"], bootstrap.people_of(predictions), []
    for threshold in sorted({*_OPERATING_THRESHOLDS, chosen}):
        measure = decision_measure(label, risk, threshold, people)
        values = bootstrap.resampled(measure, people.shape[1])
        metrics = bootstrap.with_intervals(
            {name: values[source] for name, source in names.items()}, "all are on one side"
        )
        metrics = metrics.with_columns(is_best_f1=threshold == chosen)
        parts.append(bootstrap.labelled(metrics, threshold=threshold))
    return pl.concat(parts)

"""1,000 resamples of a classifier's eight metrics, against a loop over scikit-learn's."""

import argparse

import numpy as np
import polars as pl
from sklearn import metrics

from benchmarks.timing import in_turns
from icuflow.outcomes.binary.metrics import classification_metrics
from icuflow.pipeline.evaluation.bootstrap import RESAMPLES


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--patients", type=int, default=4672, help="as in the CT-HEG paper's test")


def run(patients: int) -> float:
    random = np.random.default_rng(0)
    risk = random.beta(0.7, 4.5, patients)
    label = (random.random(patients) < risk).astype(int)
    predictions = pl.DataFrame({"label": label, "prediction": risk, "threshold": 0.3})
    predictions = predictions.with_columns(subject_id=pl.int_range(pl.len()), weight=1.0)

    def loop() -> None:
        found = []
        for drawn in random.integers(patients, size=(RESAMPLES, patients)):
            y, p = label[drawn], risk[drawn]
            found.append(
                [
                    metrics.roc_auc_score(y, p),
                    metrics.average_precision_score(y, p),
                    metrics.brier_score_loss(y, p),
                    abs(np.bincount((p * 15).astype(int), p - y)).sum() / patients,
                    metrics.accuracy_score(y, p >= 0.3),
                    *metrics.precision_recall_fscore_support(y, p >= 0.3, average="binary")[:3],
                ]
            )
        np.percentile(found, [2.5, 97.5], axis=0)

    contenders = {"scikit-learn": loop, "icuflow": lambda: classification_metrics(predictions)}
    theirs, ours = in_turns(contenders, rounds=1)
    return theirs / ours

"""How well risks match outcomes, before and after scaling."""

import numpy as np
import polars as pl
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from icuflow.models.calibration import shift_to_the_rate
from icuflow.outcomes.binary.metrics import People, by_person, error_measure
from icuflow.pipeline.evaluation import bootstrap

STAGES = {"before": "uncalibrated", "temperature": "temperature_only", "after": "prediction"}
"""The column of the predictions that holds each."""


def line_measure(label: np.ndarray, risk: np.ndarray, people: People = None) -> bootstrap.Measure:
    """The slope of the outcome's log-odds on the predicted ones, and the intercept at slope 1.

    A resample's estimate is one Newton step from the sample's, which needs only weighted sums.
    """
    weight = None if people is None else people.data
    x = logit(np.clip(risk, 1e-12, 1 - 1e-12))
    line = LogisticRegression(C=np.inf, tol=1e-8, max_iter=500).fit(x[:, None], label, weight)
    intercept = shift_to_the_rate(x, label, weight)
    fitted, shifted = line.predict_proba(x[:, None])[:, 1], expit(x + intercept)
    variance, residual = fitted * (1 - fitted), label - fitted
    for_slope = [variance, variance * x, variance * x**2, residual, residual * x]
    terms = np.array([*for_slope, label - shifted, shifted * (1 - shifted)])
    terms = by_person(terms, people)

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        h00, h01, h11, g0, g1, gradient, curvature = terms @ weights
        return {
            "slope": line.coef_[0, 0] + (h00 * g1 - h01 * g0) / (h00 * h11 - h01**2),
            "intercept": intercept + gradient / curvature,
        }

    return measure


def calibration_table(predictions: pl.DataFrame) -> pl.DataFrame:
    label, people, parts = predictions["label"].to_numpy(), bootstrap.people_of(predictions), []
    for stage, column in STAGES.items():
        risk = predictions[column].to_numpy()
        for make in (error_measure, line_measure):
            values = bootstrap.resampled(make(label, risk, people), people.shape[1])
            metrics = bootstrap.with_intervals(values, "every patient has the same risk")
            parts.append(bootstrap.labelled(metrics, stage=stage))
    return pl.concat(parts)

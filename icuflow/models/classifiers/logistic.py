"""Logistic regression on summary features, each replaced by its rank among training patients.

A rank's distance from the middle is a feature too, since both ends of a range are often dangerous.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from torch import Tensor

from icuflow.models.contract import Curve, Fit, Model
from icuflow.models.imbalance import FlatImbalance, resample
from icuflow.models.inputs import Examples, Summaries

_PERCENTILES = np.linspace(1, 99, 50)
_ROWS_COMPARED_AT_ONCE = 16


@dataclass(frozen=True)
class LogisticSettings:
    penalties: tuple[float, ...] = (300, 100, 30, 10)
    """Strengths of the L2 penalty to try. The one with the least validation loss is kept."""
    imbalance: FlatImbalance = "none"

    def __post_init__(self) -> None:
        if not self.penalties or min(self.penalties) <= 0:
            raise ValueError("penalties must list numbers above 0")


class Logistic(Model):
    representation = "summary"
    title = "logistic regression"
    Settings = LogisticSettings
    is_random = False
    takes_weights = True

    def __init__(self, settings: LogisticSettings, example: Summaries) -> None:
        self.settings = settings
        self.learned: dict[str, np.ndarray] = {}

    def _ranks(self, inputs: Summaries) -> np.ndarray:
        """From -0.5 to 0.5, with ties at their middle and missing values at 0; then their sizes."""
        features, knots = inputs.flat().numpy(), self.learned["knots"]
        if len(features) <= _ROWS_COMPARED_AT_ONCE:  # a search in each column would take longer
            places = (knots < features[..., None]).sum(2) + (knots <= features[..., None]).sum(2)
        else:
            columns = zip(knots, features.T, strict=True)
            places = np.array(
                [k.searchsorted(x) + k.searchsorted(x, "right") for k, x in columns]
            ).T
        ranks = np.where(np.isnan(features), 0, places / (2 * knots.shape[1]) - 0.5)
        return np.ascontiguousarray(np.hstack([ranks, np.abs(ranks)], dtype=np.float32))

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        train = resample(train, self.settings.imbalance, fit.seed)
        measured = [column[~np.isnan(column)] for column in train.inputs.flat().numpy().T]
        knots = [np.percentile(values if values.size else 0, _PERCENTILES) for values in measured]
        self.learned = {"knots": np.array(knots)}
        ranks, held_out = self._ranks(train.inputs), self._ranks(validation.inputs)
        weights = "balanced" if self.settings.imbalance == "weighted" else None
        regression = LogisticRegression(max_iter=1000, warm_start=True, class_weight=weights)
        least_loss = np.inf
        for done, penalty in enumerate(self.settings.penalties, start=1):
            regression.set_params(C=1 / penalty).fit(ranks, train.label.numpy(), train.weight)
            loss = log_loss(validation.label, regression.predict_proba(held_out), labels=[0, 1])
            if loss < least_loss:
                least_loss = loss
                self.learned["weights"] = regression.coef_[0].copy()
                self.learned["intercept"] = regression.intercept_.copy()
            fit.progress(done / len(self.settings.penalties))
        return []

    def predict(self, inputs: Summaries) -> Tensor:
        return torch.tensor(
            self._ranks(inputs) @ self.learned["weights"].astype(float) + self.learned["intercept"]
        )

    def state(self) -> dict[str, np.ndarray]:
        return self.learned

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.learned = dict(state)

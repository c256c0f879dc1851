"""Turns logits into risks, with a temperature and an intercept fitted on held-out patients.

A temperature alone could not undo the shift that balanced sampling gives every logit.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve

# With fewer of either outcome a fitted slope is mostly noise, and may even reverse the ranking.
_FEWEST_FOR_SLOPE = 10


def shift_to_the_rate(logits: np.ndarray, label: np.ndarray, weight: np.ndarray | None) -> float:
    """The most likely intercept is the one at which the mean risk equals the outcome's rate."""
    return float(brentq(lambda x: np.average(expit(logits + x) - label, weights=weight), -1e4, 1e4))


@dataclass(frozen=True)
class Calibration:
    slope: float = 1.0
    intercept: float = 0.0
    fitted: str = "nothing: validation has one outcome only"
    temperature: float = 1.0
    """Fitted with no intercept, and only reported."""
    threshold: float = 0.5
    """The risk from which a patient is called positive: the one with the best F1, or utility."""

    @classmethod
    def fit(
        cls,
        logits: np.ndarray,
        label: np.ndarray,
        weight: np.ndarray | None = None,
        gain: np.ndarray | None = None,
    ) -> "Calibration":
        """`gain` is what an alarm at each example would earn over silence."""
        if len(np.unique(label)) < 2:
            return cls()
        line = cls._fit_line(logits, label, weight)
        alone = LogisticRegression(C=100, tol=1e-8, fit_intercept=False)
        alone.fit(logits[:, None], label, weight)
        precision, recall, risks = precision_recall_curve(
            label, line.risk(logits), sample_weight=weight
        )
        best = (precision * recall / np.maximum(precision + recall, 1e-12))[:-1].argmax()
        if gain is not None:
            risks, place = np.unique(line.risk(logits), return_inverse=True)
            best = np.bincount(place, gain)[::-1].cumsum()[::-1].argmax()
        return replace(
            line,
            temperature=float(1 / alone.coef_[0, 0]) if alone.coef_[0, 0] > 0 else 1.0,
            # Midway to the next risk, so that the threshold is no patient's own.
            threshold=float((risks[best] + risks[max(best - 1, 0)]) / 2),
        )

    @classmethod
    def _fit_line(
        cls, logits: np.ndarray, label: np.ndarray, weight: np.ndarray | None
    ) -> "Calibration":
        if min(label.sum(), len(label) - label.sum()) >= _FEWEST_FOR_SLOPE:
            # The slight penalty only matters when the outcomes are separated perfectly.
            line = LogisticRegression(C=100, tol=1e-8).fit(logits[:, None], label, weight)
            if line.coef_[0, 0] > 0:
                return cls(float(line.coef_[0, 0]), float(line.intercept_[0]), "slope, intercept")
        return cls(1.0, shift_to_the_rate(logits, label, weight), "intercept")

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        return self.slope * logits + self.intercept

    def risk(self, logits: np.ndarray) -> np.ndarray:
        return expit(self.log_odds(logits))

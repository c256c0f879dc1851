"""Turns logits into risks, with a temperature and an intercept fitted on validation patients.

A temperature alone could not undo the shift that balanced sampling gives every logit.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

# With fewer of either outcome a fitted slope is mostly noise, and may even reverse the ranking.
_FEWEST_FOR_SLOPE = 10


@dataclass(frozen=True)
class Calibration:
    slope: float = 1.0
    intercept: float = 0.0
    fitted: str = "nothing: validation has one outcome only"

    @classmethod
    def fit(cls, logits: np.ndarray, label: np.ndarray) -> "Calibration":
        rarer = min(label.sum(), len(label) - label.sum())
        if rarer == 0:
            return cls()
        if rarer >= _FEWEST_FOR_SLOPE:
            # The slight penalty only matters when the outcomes are separated perfectly.
            line = LogisticRegression(C=100, tol=1e-8).fit(logits[:, None], label)
            if line.coef_[0, 0] > 0:
                return cls(float(line.coef_[0, 0]), float(line.intercept_[0]), "slope, intercept")
        # The most likely intercept is the one at which the mean risk equals the death rate.
        shifts = np.linspace(-20, 20, 4001)
        mean_risks = [cls(intercept=shift).risk(logits).mean() for shift in shifts]
        return cls(1.0, float(np.interp(label.mean(), mean_risks, shifts)), "intercept")

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        return self.slope * logits + self.intercept

    def risk(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -self.log_odds(logits)))

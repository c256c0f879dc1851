"""Intervals around forecasts, by split conformal prediction on validation patients.

Patients are exchangeable, but one patient's forecasts are not independent. So the correction for
the size of the sample counts patients, not forecasts.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LinearRegression


@dataclass(frozen=True)
class Interval:
    """For one target and horizon. It widens with the level, and with the patient's own swings."""

    base: float
    per_level: float
    per_spread: float

    @classmethod
    def fit(
        cls,
        forecast: np.ndarray,
        spread: np.ndarray,
        label: np.ndarray,
        subject_id: np.ndarray,
        coverage: float,
    ) -> "Interval | None":
        """None if there are too few patients to promise that coverage: under 9 for 90%."""
        patients = len(np.unique(subject_id))
        if coverage * (patients + 1) > patients:
            return None
        errors = np.abs(forecast - label)
        terms = np.column_stack([np.ones(len(errors)), np.abs(forecast), spread])
        weights = LinearRegression(fit_intercept=False, positive=True).fit(terms, errors).coef_
        weights[0] += 0.05 * errors.mean() + 1e-9  # so that no interval is empty
        level = coverage * (patients + 1) / patients
        stretch = np.quantile(errors / (terms @ weights), level, method="inverted_cdf")
        return cls(*map(float, weights * stretch))

    def half_width(self, forecast: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return self.base + self.per_level * np.abs(forecast) + self.per_spread * spread

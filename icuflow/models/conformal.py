"""Intervals around forecasts, by split conformal prediction on validation patients."""

import math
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
        cls, forecast: np.ndarray, spread: np.ndarray, label: np.ndarray, coverage: float
    ) -> "Interval | None":
        """None if there are too few errors to promise that coverage."""
        errors = np.abs(forecast - label)
        rank = math.ceil((len(errors) + 1) * coverage)
        if rank > len(errors):
            return None
        terms = np.column_stack([np.ones(len(errors)), np.abs(forecast), spread])
        weights = LinearRegression(fit_intercept=False, positive=True).fit(terms, errors).coef_
        weights[0] += 0.05 * errors.mean() + 1e-9  # so that no interval is empty
        return cls(*map(float, weights * np.sort(errors / (terms @ weights))[rank - 1]))

    def half_width(self, forecast: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return self.base + self.per_level * np.abs(forecast) + self.per_spread * spread

"""Weights that let those whose outcome is known stand for those who were lost before it was."""

import numpy as np


def censoring_weights(followed: np.ndarray, is_lost: np.ndarray) -> np.ndarray:
    """For those not lost: one over the chance of staying in follow-up so long, with a mean of 1.

    `followed` is the time to the outcome, to the horizon or to the loss. The chance is Kaplan and
    Meier's, so the weighted rate is Aalen and Johansen's. At one time, outcomes come before losses.
    """
    known = np.sort(followed[~is_lost])
    times, losses = np.unique(followed[is_lost], return_counts=True)
    at_risk = len(known) - known.searchsorted(times, "right") + losses[::-1].cumsum()[::-1]
    staying = np.append(1, np.cumprod(1 - losses / at_risk))
    weights = 1 / staying[times.searchsorted(followed[~is_lost])]
    return weights / weights.mean() if len(weights) else weights

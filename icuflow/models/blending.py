"""The weights of an ensemble's members."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_FEWEST_OF_AN_OUTCOME = 100


def blend_weights(
    log_odds: np.ndarray, label: np.ndarray, weight: np.ndarray | None = None
) -> np.ndarray:
    """From held-out [patient, member]. They add up to 1, halfway between equal and best fitting.

    A held-out score comes from one seed, and is noisier than a member's mean of several. So the
    best fit alone would underrate the networks.
    """
    equal = np.full(log_odds.shape[1], 1 / log_odds.shape[1])
    if min(label.sum(), len(label) - label.sum()) < _FEWEST_OF_AN_OUTCOME:
        return equal

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        blend = log_odds @ weights
        loss = np.average(np.logaddexp(0, blend) - label * blend, weights=weight)
        return loss, np.average((expit(blend) - label) * log_odds.T, axis=1, weights=weight)

    best = minimize(loss_and_gradient, equal, jac=True, bounds=[(1e-6, None)] * len(equal)).x
    return (equal + best / best.sum()) / 2

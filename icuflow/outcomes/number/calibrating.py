"""Turns a model's output into a number and a conformal interval."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from icuflow.models.inputs import Examples
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.small_cells import FEWEST
from icuflow.training.fitting import Calibrator

_MOST_BINS = 100
_FOLDS = 5


def _quantile(values: np.ndarray, shares: Any, weight: np.ndarray) -> Any:
    return np.quantile(values, shares, weights=weight, method="inverted_cdf")


@dataclass(frozen=True)
class Quantiles:
    """Lines through the median and two outer quantiles of the number, in bins of the output."""

    outputs: list[float]
    medians: list[float]
    below: list[float]
    """From the median down to the lower quantile."""
    above: list[float]
    median: float
    """Of everyone: the baseline."""
    coverage: float
    limits: tuple[float | None, float | None]
    """What the number cannot go beyond."""
    stretch: float | None = None
    """What the interval is widened by to reach its coverage. None with too few people to tell."""

    @classmethod
    def fit(
        cls,
        outputs: np.ndarray,
        number: np.ndarray,
        weight: np.ndarray,
        people: np.ndarray,
        coverage: float,
        least: float | None = None,
        most: float | None = None,
    ) -> Quantiles:
        ids, person = np.unique(people, return_inverse=True)
        bins = max(1, min(math.isqrt(len(ids)), len(ids) // FEWEST, _MOST_BINS))

        def lines(rows: np.ndarray) -> Quantiles:
            ordered = np.flatnonzero(rows)[np.argsort(outputs[rows], kind="stable")]
            parts, shares = np.array_split(ordered, bins), 0.5 + coverage / 2 * np.array([-1, 0, 1])
            low, middle, high = np.array([_quantile(number[x], shares, weight[x]) for x in parts]).T
            # Where many numbers are the same, a width of 0 could not be stretched.
            narrowest = number.std() / 100 or 1e-9
            return cls(
                [float(outputs[part].mean()) for part in parts],
                isotonic_regression(middle).x.tolist(),
                (middle - low).clip(narrowest).tolist(),
                (high - middle).clip(narrowest).tolist(),
                float(_quantile(number[rows], 0.5, weight[rows])),
                coverage,
                (least, most),
            )

        fitted = lines(np.ones(len(number), bool))
        # One person's examples are alike, so the correction for the sample's size counts people.
        level = math.ceil((len(ids) + 1) * coverage) / len(ids)
        if level > 1 or len(ids) < _FOLDS:
            return fitted
        needed = np.empty(len(number))
        for fold in range(_FOLDS):
            is_in = person % _FOLDS == fold
            middle, below, above = lines(~is_in)._at(outputs[is_in])
            error = number[is_in] - middle
            needed[is_in] = np.maximum(-error / below, error / above)
        return replace(fitted, stretch=float(_quantile(needed, level, weight)))

    def _at(self, outputs: np.ndarray) -> list[np.ndarray]:
        return [np.interp(outputs, self.outputs, y) for y in (self.medians, self.below, self.above)]

    def estimates(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        middle, below, above = self._at(outputs)
        stretch = np.nan if self.stretch is None else self.stretch
        bounds = {"low": middle - stretch * below, "high": middle + stretch * above}
        return {"prediction": middle} | {n: np.clip(x, *self.limits) for n, x in bounds.items()}


def _fit(
    data: TensorFile, rows: np.ndarray, outputs: np.ndarray, **settings: float
) -> dict[str, Any]:
    number, weight = data.contents["number"].numpy()[rows], data.at(rows).weight
    weights = np.ones(len(rows)) if weight is None else weight.numpy()
    people = np.array(data.contents["subject_id"], object)[rows]
    return asdict(Quantiles.fit(outputs, number, weights, people, **settings))


def _why_unfit(train: Examples) -> str | None:
    return None if len(train.label.unique()) > 1 else "every training patient has the same label"


CALIBRATOR = Calibrator(_fit, _why_unfit)

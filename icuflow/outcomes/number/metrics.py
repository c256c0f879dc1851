"""A number's errors beside those of the median, and the coverage of its intervals."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from icuflow.outcomes.forecast import analysis
from icuflow.outcomes.forecast.metrics import error_measure, with_notes
from icuflow.pipeline.evaluation import bootstrap

METRICS = ("mae", "mae_of_median", "skill", "rmse", "coverage", "width")


def number_measure(predictions: pl.DataFrame) -> tuple[bootstrap.Measure, int]:
    errors, people = error_measure(predictions, "median")

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        found = errors(weights)
        return {name: found[name] for name in METRICS}

    return measure, people


def number_metrics(predictions: pl.DataFrame) -> pl.DataFrame:
    return with_notes(number_measure, METRICS, predictions, "no patients")


ANALYSIS = replace(
    analysis.ANALYSIS,
    measure=number_measure,
    has_a_row_each=True,
    own_tables=partial(analysis.agreement, centre=pl.col("label").median()),
)

"""How forecasters are compared, and the table that only they have."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from icuflow.outcomes.forecast.metrics import forecast_measure
from icuflow.pipeline.evaluation.analysis import Analysis
from icuflow.pipeline.small_cells import FEWEST


def agreement(rows: pl.DataFrame, centre: pl.Expr) -> Iterator[tuple[str, pl.DataFrame]]:
    """Measured against forecast values, in up to ten bins of the forecast."""
    bins = (pl.col("prediction").rank("ordinal") - 1) * min(10, rows.height // FEWEST) // pl.len()
    label = pl.col("label")
    table = (
        rows.group_by(bins.alias("bin"))
        .agg(
            pl.col("prediction").mean(),
            measured=centre,
            low=label.quantile(0.25, "linear"),
            high=label.quantile(0.75, "linear"),
            patients=pl.col("subject_id").n_unique(),
        )
        .filter(pl.col("patients") >= FEWEST)
        .drop("patients")
        .sort("bin")
    )
    yield "agreement", table


ANALYSIS = Analysis(
    forecast_measure,
    ("mae", "rmse", "skill", "coverage"),
    is_lower_better=True,
    smallest_count=pl.col("subject_id").n_unique(),
    has_a_row_each=False,
    own_tables=partial(agreement, centre=pl.col("label").mean()),
)

"""How classifiers are compared, and the tables that only they have."""

from collections.abc import Iterator

import polars as pl

from icuflow.outcomes.binary.calibration_table import calibration_table
from icuflow.outcomes.binary.curves import curves_table, operating_points
from icuflow.outcomes.binary.metrics import METRICS, RARER_OUTCOME, classification_measure
from icuflow.pipeline.evaluation.analysis import Analysis


def _own_tables(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    yield "curves", curves_table(rows)
    yield "calibration", calibration_table(rows)
    yield "operating_points", operating_points(rows)


ANALYSIS = Analysis(
    classification_measure,
    METRICS,
    is_lower_better=False,
    smallest_count=RARER_OUTCOME,
    has_a_row_each=True,
    own_tables=_own_tables,
)

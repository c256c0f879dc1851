"""From a user's labels to examples."""

from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.examples import apply_rules, publish_examples
from icuflow.pipeline.step_settings import Query, Screening
from icuflow.store.step import Build, Summary


def build_own_examples(
    build: Build,
    labels: Path,
    tables: dict[str, Path],
    parameters: dict[str, Any],
    is_number: bool,
    screening: Screening,
) -> Summary:
    query = Query(name="tasks/custom/examples", parameters=parameters, tables={})
    with database.connect(build, tables | {"labels": labels}) as db:
        rows = apply_rules(build, database.rows_of(db, query), screening)
    if is_number:
        rows = rows.rename({"label": "number"})
    elif rows["label"].drop_nulls().is_in([0.0, 1.0]).all():
        rows = rows.cast({"label": pl.Int8})
    else:
        raise UserError('examples_sql: some labels are not 0 or 1. Set label_type = "number".')
    rows = rows.sort("subject_id", "predicted_at").with_columns(example_id=pl.int_range(pl.len()))
    return publish_examples(build, rows.with_columns(example="example_id"), screening)

"""From a task's stays to an example for each of their hours."""

from pathlib import Path
from typing import TypedDict

import polars as pl

from icuflow import sql
from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.censoring import censoring_weights
from icuflow.pipeline.examples import apply_rules, publish_examples
from icuflow.pipeline.step_settings import Query, Screening
from icuflow.store.step import Build, Summary

_hour, _to_event = pl.col("hour"), pl.col("hours_to_event")
_NO_LABEL = pl.lit(None, pl.Int8)


class Timing(TypedDict):
    from_hour: int
    every_hours: int
    reach_hours: float
    """From a prediction to the end of its horizon."""
    window_hours: int
    has_labels: bool
    is_number: bool
    """If so, the label is the time to the event, up to the reach."""


def build_hours(
    build: Build,
    tables: dict[str, Path],
    outcomes: Query,
    stays: Query,
    timing: Timing,
    screening: Screening,
) -> Summary:
    """`outcomes` gives what `stays` needs to know of each stay's event."""
    with database.connect(build, tables) as db:
        db.execute(f"CREATE TABLE outcomes AS {sql.text(outcomes['name'])}", outcomes["parameters"])
        kept = apply_rules(build, database.rows_of(db, stays), screening)
    if "given_labels" in tables:
        rows = _as_given(kept, pl.read_parquet(tables["given_labels"], glob=False), timing)
    else:
        rows = _labelled(kept, timing)
    predicted_at = pl.col("intime") + pl.duration(hours=_hour, time_unit="us")
    rows = rows.sort("stay_id", "hour").select(
        *("subject_id", "stay_id", "hour", "age", "sex", "unit_type", "group"),
        *("label", "weight", "gain", "hours_to_event", *["number"] * ("number" in rows)),
        example_id=pl.int_range(pl.len()),
        predicted_at=predicted_at,
        window_start=predicted_at - pl.duration(hours=timing["window_hours"], time_unit="us"),
        is_untreated=_hour < pl.col("treated_hour"),
    )
    return publish_examples(build, rows, screening)


def _labelled(stays: pl.DataFrame, timing: Timing) -> pl.DataFrame:
    reach, hours = timing["reach_hours"], (timing["from_hour"], pl.col("last_hour") + 1)
    rows = stays.with_columns(hour=pl.int_ranges(*hours, timing["every_hours"]))
    rows = rows.explode("hour", empty_as_null=False).with_columns(
        hours_to_event=pl.col("event_hour") - _hour, gain=pl.lit(None, pl.Float64)
    )
    if not timing["has_labels"]:
        return rows.with_columns(label=_NO_LABEL, weight=1.0)
    seen = pl.col("seen_until") - _hour
    is_negative = pl.col("is_settled") | _to_event.is_not_null() | (seen >= reach)
    label = pl.when(_to_event <= reach).then(1).when(is_negative).then(0).cast(pl.Int8)
    rows = rows.with_columns(label=label, followed=pl.coalesce(_to_event, seen).clip(0, reach))
    weights = censoring_weights(rows["followed"].to_numpy(), rows["label"].is_null().to_numpy())
    if not len(weights):
        raise UserError("The cohort is empty: every record ends before any outcome is known.")
    rows = rows.drop_nulls("label").with_columns(weight=weights)
    return rows.with_columns(number="followed", label=_NO_LABEL) if timing["is_number"] else rows


def _as_given(stays: pl.DataFrame, labels: pl.DataFrame, timing: Timing) -> pl.DataFrame:
    """Every row of Challenge 2019, with what an alarm there gains by its official utility."""
    if timing["has_labels"] and not labels["label"].is_in([0, 1]).fill_null(False).all():
        raise UserError("Some rows of the records have no SepsisLabel of 0 or 1.")
    after = -_to_event
    gain = (
        pl.when(_to_event.is_null())
        .then(-0.05)
        .when(after <= -6)
        .then(((after + 12) / 6).clip(-0.05))
        .when(after <= 3)
        .then((3 - after) / 9 + 2 * (after + 6) / 9)
        .otherwise(0)
    )
    rows = stays.join(labels, on="stay_id")
    return rows.with_columns(hours_to_event=pl.col("event_hour") - _hour).with_columns(
        gain=gain, weight=1.0
    )

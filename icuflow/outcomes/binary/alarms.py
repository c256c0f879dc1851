"""How an hourly model would do as an alarm, and how its ranking changes over the stay."""

from pathlib import Path

import numpy as np
import polars as pl

from icuflow.outcomes.binary.metrics import RARER_OUTCOME, by_person, ranking_measure
from icuflow.pipeline.evaluation import bootstrap
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.schemas import ALARMS
from icuflow.pipeline.examples import empty_table
from icuflow.pipeline.small_cells import FEWEST, merged
from icuflow.store.step import Build, Summary

_BAND_ENDS = (12, 24, 48, 72, 120, 168)
_COLUMNS = ("example_id", "subject_id", "stay_id", "hour", "label", "weight", "prediction")


def sounded(rows: pl.DataFrame, silence_hours: float) -> np.ndarray:
    """For rows in order of stay and hour. After an alarm, the stay's next is silent for a while."""
    found, last = np.zeros(rows.height, bool), (None, 0.0)
    above = rows.with_row_index().filter("is_above_threshold")
    for row, stay, hour in above["index", "stay_id", "hour"].iter_rows():
        if stay != last[0] or hour - last[1] >= silence_hours:
            found[row], last = True, (stay, hour)
    return found


def alarm_metrics(rows: pl.DataFrame, every_hours: float, silence_hours: float) -> pl.DataFrame:
    """An event is caught if an alarm sounds before it, at an hour whose label is 1."""
    is_timely, is_alarm = (pl.col("label") == 1) & (pl.col("hours_to_event") > 0), pl.col("alarm")

    def first(condition: pl.Expr) -> pl.Expr:
        return condition & (condition.cum_sum().over("stay_id") == 1)

    terms = rows.with_columns(alarm=sounded(rows, silence_hours)).select(
        events=first(is_timely),
        caught=first(is_timely & is_alarm),
        warning=first(is_timely & is_alarm) * pl.col("hours_to_event"),
        false_alarms=is_alarm & (pl.col("label") == 0),
        days=every_hours / 24,
        alarms=is_alarm,
        untreated=is_alarm & pl.col("is_untreated"),
    )
    people = bootstrap.people_of(rows)
    sums = by_person(terms.cast(pl.Float64).fill_null(0).to_numpy().T, people)

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        events, caught, warning, false_alarms, days, alarms, untreated = sums @ weights
        return {
            "events_caught": caught / events,
            "warning_hours": warning / caught,
            "false_alarms_per_day": false_alarms / days,
        } | ({"before_treatment": untreated / alarms} if rows["is_untreated"].count() else {})

    return bootstrap.with_intervals(bootstrap.resampled(measure, people.shape[1]), "no such alarm")


def _bands(rows: pl.DataFrame) -> list[tuple[int, int]]:
    """Of hours, merged until each has enough people with either outcome."""
    last = int(rows["hour"].to_numpy().max())
    ends = [*(end for end in _BAND_ENDS if end < last), last]
    bands = zip(
        [int(rows["hour"].to_numpy().min()), *(end + 1 for end in ends)], ends, strict=False
    )

    def is_enough(run: list[tuple[int, int]]) -> bool:
        inside = rows.filter(pl.col("hour").is_between(run[0][0], run[-1][1]))
        return bool(inside.select(RARER_OUTCOME).item() >= FEWEST)

    return [(run[0][0], run[-1][1]) for run in merged(bands, is_enough)]


def _by_hour(rows: pl.DataFrame) -> pl.DataFrame:
    parts = []
    for first, last in _bands(rows):
        part = rows.filter(pl.col("hour").is_between(first, last))
        people = bootstrap.people_of(part)
        measure = ranking_measure(part["label"].to_numpy(), part["prediction"].to_numpy(), people)
        metrics = bootstrap.with_intervals(bootstrap.resampled(measure, people.shape[1]))
        parts.append(labelled(metrics, first_hour=first, last_hour=last))
    return pl.concat(parts)


def evaluate_alarms(
    build: Build,
    predictions: dict[str, Path],
    examples: dict[str, Path],
    every_hours: float,
    silence_hours: float,
) -> Summary:
    """For test and external patients, if enough have each outcome."""
    places = {
        place: path
        for path in predictions.values()
        for place in pl.scan_parquet(path, glob=False)
        .select("source", "split", "model")
        .unique()
        .collect()
        .rows()
    }
    tables: dict[str, list[pl.DataFrame]] = {"alarms": [], "by_hour": []}
    for (source, split, model), path in sorted(places.items()):
        keys = {"model": model, "source": source, "split": split}
        rows = pl.scan_parquet(path, glob=False).filter(**keys)
        events = pl.scan_parquet(examples[source], glob=False)
        events = events.select("example_id", "hours_to_event", "is_untreated")
        joined = rows.select(*_COLUMNS, "is_above_threshold").join(events, on="example_id")
        if (
            split == "validation"
            or (part := joined.collect()).select(RARER_OUTCOME).item() < FEWEST
        ):
            continue
        part = part.sort("example_id")
        tables["alarms"].append(labelled(alarm_metrics(part, every_hours, silence_hours), **keys))
        tables["by_hour"].append(labelled(_by_hour(part), **keys))
    for name, parts in tables.items():
        table = pl.concat(parts) if parts else empty_table(ALARMS[name])
        table.write_parquet(build.out.with_stem(name))
    return Summary()

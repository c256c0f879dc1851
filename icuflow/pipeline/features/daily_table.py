"""`daily.parquet`: one value per person, day and concept, in clinical units."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from icuflow.pipeline import database, shards
from icuflow.pipeline.features.observations import (
    check_observed,
    chosen_concepts,
    register_aggregates,
)
from icuflow.pipeline.small_cells import FEWEST, pooled, shown
from icuflow.pipeline.step_settings import Choice
from icuflow.store.step import Build, Summary

_MOST_DAYS_LATE = 2
_AT_RISK = "SELECT DISTINCT subject_id FROM conditions WHERE role IN ('risk', 'failure')"


def _parts(
    build: Build, db: database.Connection, events: Path, rules: dict[str, Any]
) -> Iterator[pa.RecordBatchReader]:
    """A range of people at a time. All at once, the sorts would spill and take twice as long."""
    people = db.table("patients").select("subject_id").pl().to_series().sort()
    size, last_record = math.ceil(len(people) / shards.count([events], build.memory_gb)), -1
    for start in range(0, len(people), size):
        build.progress("averaging days", start / len(people))
        part = people[start : start + size]
        place = {"first_person": part[0], "last_person": part[-1], "last_record": last_record}
        database.create(
            db, "part", "features/daily", **rules, **place, most_days_late=_MOST_DAYS_LATE
        )
        [(last_record,)] = (
            db.table("part").aggregate(f"coalesce(max(record), {last_record})").fetchall()
        )
        yield db.table("part").to_arrow_reader(shards.ROW_GROUP_ROWS)


def build_daily_table(
    build: Build,
    tables: dict[str, Path],
    choice: Choice,
    aggregates: dict[str, str],
    other_aggregate: str,
    needs_diagnosis: bool,
) -> Summary:
    with database.connect(build, tables) as db:
        concepts = chosen_concepts(db, choice)
        register_aggregates(db, aggregates)
        candidates = _AT_RISK if needs_diagnosis else "SELECT subject_id FROM patients"
        db.execute(f"CREATE TABLE candidates AS {candidates}")
        rules = {"concepts": concepts, "other_aggregate": other_aggregate}
        shards.write_parts(build.out, _parts(build, db, tables["events"], rules))
        is_late = f"known_at::DATE - time::DATE > {_MOST_DAYS_LATE}"
        [(late,)] = db.table("events").filter(is_late).count("*").fetchall()
        daily = database.read(db, build.out)
        days = dict(daily.aggregate("concept, count(*)").fetchall())
    absent = ", ".join(name for name in concepts if name not in days)

    def is_enough(names: list[str]) -> bool:
        return sum(days.get(name, 0) for name in names) >= FEWEST

    return Summary(
        {"values filed too late to be inputs": shown(late)},
        {
            "coverage": [
                {"concept": name, "days": days[name]} for name in pooled(concepts, is_enough)[0]
            ]
        },
        [check_observed(absent, "on nobody's days")],
    )

"""Diagnoses, procedures and drugs as named conditions, each with the days on which it counts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.pipeline import database
from icuflow.pipeline.small_cells import least_share
from icuflow.store.step import Build, Summary

# Keeps the shape, and the type of the ids, for a source that has no such tables.
_NO_ENTRIES = """
    SELECT subject_id, NULL::TIMESTAMP AS known_at, NULL::TIMESTAMP AS expires_at,
        NULL::TEXT AS system, NULL::TEXT AS code
    FROM patients WHERE false"""


def define_entries(db: database.Connection, view: str, tables: Iterable[str]) -> None:
    parts = [_NO_ENTRIES, *(f"FROM {name}" for name in tables)]
    db.execute(f"CREATE VIEW {view} AS {' UNION ALL BY NAME '.join(parts)}")


def build_conditions(
    build: Build, patients: Path, tables: dict[str, Path], conditions: dict[str, dict[str, Any]]
) -> Summary:
    patterns = pl.DataFrame(
        [
            (name, entry["role"], entry.get("lasts_days"), system, pattern)
            for name, entry in conditions.items()
            for system, pattern in entry.items()
            if system not in ("role", "lasts_days")
        ],
        ["condition", "role", "lasts_days", "system", "pattern"],
        orient="row",
    )
    with database.connect(build, {"patients": patients, **tables}) as db:
        db.register("patterns", patterns)
        define_entries(db, "entries", tables)
        database.export(db, build.out, "events/conditions")
        [(everyone,)] = db.table("patients").count("*").fetchall()
        counts = database.read(db, build.out).aggregate("condition, count(DISTINCT subject_id)")
        people = dict(counts.fetchall())
    rows = [
        {"condition": x, "at least": least_share(people.get(x, 0), everyone)} for x in conditions
    ]
    return Summary(tables={"share of people by condition": rows})

"""Volumes, such as urine: each entry once, and net of the irrigant that went in."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from icuflow import sql
from icuflow.pipeline import database

Entry = dict[str, Any]
_SERIES = ("subject_id", "stay_id", "concept")
# Irrigant that is charted this soon after an outflow may have been part of it.
_LATEST_INFLOW = timedelta(hours=1)
# Irrigant that has not been charted out by then never will be.
_LONGEST_OWED = timedelta(hours=24)
_IRRIGATED = """
    problem IS NULL AND value IS NOT NULL AND time IS NOT NULL AND known_at IS NOT NULL
        AND (is_inflow OR value >= 0)
        AND (subject_id, concept) IN (SELECT subject_id, concept FROM entries WHERE is_inflow)"""


def create_entries(db: database.Connection, readings: str) -> None:
    query = sql.over("events/volume_entries", volume_readings=readings)
    db.execute(f"CREATE OR REPLACE TABLE entries AS {query}")


def net_irrigant(db: database.Connection) -> None:
    irrigated = db.sql(f"FROM entries WHERE {_IRRIGATED}").pl()
    if irrigated.height:
        ordered = irrigated.sort(*_SERIES, "known_at", "time", "value")
        series = groupby(ordered.iter_rows(named=True), itemgetter(*_SERIES))
        netted = [entry for _, entries in series for entry in net_of_inflow(entries)]
        db.register("netted", pl.DataFrame(netted, irrigated.schema))
        db.execute(f"DELETE FROM entries WHERE {_IRRIGATED}")
        db.execute("INSERT INTO entries BY NAME FROM netted")


def net_of_inflow(entries: Iterator[Entry]) -> list[Entry]:
    """What went in is taken off the outflow just before it, or else off those that follow.

    An entry depends only on those known by then, so an earlier one is replaced, never changed.
    """
    netted: list[Entry] = []
    last: Entry | None = None
    owed, owed_since = 0.0, None
    for entry in entries:
        volume, time = entry["value"], entry["time"]
        if owed_since and time - owed_since > _LONGEST_OWED:
            owed = 0.0
        if last and -last["value"] <= volume < 0 and abs(time - last["time"]) <= _LATEST_INFLOW:
            last["replaced_at"] = entry["known_at"]
            entry = last = entry | {"time": last["time"], "value": last["value"] + volume}
        elif volume < owed:
            owed, owed_since = owed - volume, time if volume < 0 else owed_since
            entry, last = entry | {"problem": "irrigant"}, None
        else:
            entry = last = entry | {"value": volume - owed}
            owed = 0.0
        netted.append(entry)
    return netted

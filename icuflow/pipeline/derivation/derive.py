"""Adds the formulas' values for one shard's stays to the table `computed`."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise, starmap

import numpy as np
import polars as pl

from icuflow import sql
from icuflow.pipeline import database
from icuflow.pipeline.derivation.formulas import Formula
from icuflow.pipeline.derivation.timeline import FARTHEST, NEVER, ROOM, Rows, arrival_of, on_axis

Fates = Counter[tuple[str, str]]
"""How many rows of each concept met each fate."""

_MOST_THREADS = 4
# Stays are taken about this many rows at a time, which bounds the memory and suits the caches.
_ROWS_AT_ONCE = 200_000
_STAYS = """
    SELECT age, coalesce(floor(epoch(outtime - intime))::BIGINT, $never) AS seconds
    FROM shard_stays ORDER BY position"""
_INSERT = """
    INSERT INTO computed BY NAME
    SELECT subject_id, stay_id, concept, value, intime + to_seconds(time) AS time,
        intime + to_seconds(known) AS known_at, intime + to_seconds(until) AS replaced_at
    FROM derived_rows JOIN shard_stays USING (position)"""


@dataclass(frozen=True)
class Derivation:
    formulas: list[Formula]
    """Each after its parts."""
    recorded: dict[str, bool]
    """The parts that the source has, and whether each is a state."""
    valid: dict[str, tuple[float, float]]
    written: set[str]
    """The other formulas are only parts."""

    def run(self, db: database.Connection) -> Fates:
        stays, names = database.fetch(db, _STAYS, never=FARTHEST), sorted(self.recorded)
        query = sql.text("events/parts")
        parts = database.fetch(db, query, parts=names, farthest=FARTHEST, never=NEVER)
        positions = parts["position"].to_numpy()
        firsts = np.unique([0, *positions[::_ROWS_AT_ONCE], stays.height]).tolist()

        def compute(first: int, end: int) -> tuple[pl.DataFrame, Fates]:
            rows = parts[slice(*positions.searchsorted([first, end]))]
            known = self._by_concept(rows.with_columns(pl.col("position") - first), names)
            written, fates = self._compute(stays[first:end], known)
            return written.with_columns(pl.col("position") + first), fates

        [(threads,)] = db.execute("SELECT current_setting('threads')").fetchall()
        total = Fates()
        with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
            for written, fates in pool.map(compute, firsts, firsts[1:], buffersize=_MOST_THREADS):
                db.register("derived_rows", written.to_arrow())
                db.execute(_INSERT)
                total += fates
        return total

    def _by_concept(self, table: pl.DataFrame, names: list[str]) -> dict[str, Rows]:
        order = np.argsort(table["part"].to_numpy().astype(np.int16), kind="stable")
        part, position, *seconds, value = (column.to_numpy()[order] for column in table)
        time, known, until = (on_axis(position, column) for column in seconds)
        starts, found = part.searchsorted(np.arange(len(names) + 1), "right"), {}
        for name, rows in zip(names, starmap(slice, pairwise(starts)), strict=True):
            found[name] = Rows(time[rows], known[rows], until[rows], value[rows], False)
            if self.recorded[name]:
                state = Rows.of_state(time[rows], known[rows], value[rows])
                found[name] = state[state.until > arrival_of(state.known)]
        return found

    def _compute(self, stays: pl.DataFrame, known: dict[str, Rows]) -> tuple[pl.DataFrame, Fates]:
        arrivals = on_axis(np.arange(stays.height), 0)
        ends = arrivals + stays["seconds"].to_numpy().clip(-1, FARTHEST)
        known |= {
            "age": Rows.of_state(arrivals, arrivals, stays["age"].to_numpy().astype(float)),
            "arrival": Rows(arrivals, arrivals, arrivals + NEVER, np.ones(len(arrivals)), False),
        }
        written, fates = [_as_table("", Rows.none())], Fates()
        for formula in self.formulas:
            name, rows = formula.name, formula.compute(known, arrivals, ends)
            lowest, highest = self.valid[name]
            is_invalid = (rows.value < lowest) | (rows.value > highest)
            rows = replace(rows, value=np.where(is_invalid, np.nan, rows.value))
            known[name] = rows if rows.is_state else rows[~is_invalid]
            if name in self.written:
                fates[name, "out of range"] += int(is_invalid.sum())
                fates[name, "kept"] += int((~is_invalid).sum())
                written.append(_as_table(name, known[name]))
        return pl.concat(written), fates


def _as_table(name: str, rows: Rows) -> pl.DataFrame:
    arrival = arrival_of(rows.known)
    until = np.where(rows.is_state | (rows.until == arrival + NEVER), np.nan, rows.until - arrival)
    columns = {
        "position": rows.known // ROOM,
        "time": rows.time - arrival,
        "known": rows.known - arrival,
        "until": until,
        "value": rows.value,
    }
    return pl.DataFrame(columns, nan_to_null=True).with_columns(concept=pl.lit(name))

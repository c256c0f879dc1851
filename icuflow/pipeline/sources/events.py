"""The common `events` table: every valid value, in clinical units, with when it was known."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from icuflow import sql
from icuflow.files import write_json
from icuflow.pipeline import database, shards
from icuflow.pipeline.concepts.derivation import Needs
from icuflow.pipeline.derivation.coded import create_coded_scores
from icuflow.pipeline.derivation.computing import EVERY_STAY, Computation, to_derive
from icuflow.pipeline.sources import items as listed
from icuflow.pipeline.sources.batches import COUNTS, counts_file
from icuflow.pipeline.sources.ledger import DERIVED, check_losses, make_ledger, shown_ledger
from icuflow.pipeline.sources.own_concepts import (
    Concepts,
    Units,
    define_own_concepts,
    definitions_of,
)
from icuflow.pipeline.sources.readings import check_readings
from icuflow.pipeline.step_settings import EventTable
from icuflow.store.step import Build, Check, Summary

_ORDER = "subject_id, time, concept, value, known_at, replaced_at, stay_id"


def build_events(
    build: Build,
    staged: dict[str, Path],
    common: dict[str, Path],
    concepts: Concepts,
    items: listed.Items,
    tables: dict[str, EventTable],
    derived: Needs,
    shard_keys: list[str],
    own: dict[str, Any] | None,
    own_formulas: list[str],
    is_export: bool,
) -> Summary:
    """`items` has the whole dictionary's, and `shard_keys` a column of the raw tables and the same
    of the stays. A source that names its own concepts has `own`, for `define_own_concepts`."""
    present = {name: x for name, x in tables.items() if counts_file(staged[name]).exists()}
    recorded = {x["concept"] for x in items if x["table"] in present and x["concept"] in concepts}
    main_tables = {item["concept"]: item["table"] for item in reversed(items)}
    read = _rows_read(staged, present, [item for item in items if item["concept"] in concepts])
    items = listed.spelt_out(items, read)
    in_use = pl.DataFrame([x for x in items if x["concept"] in concepts], listed.ITEM_SCHEMA)
    queries = {name: table["query"] for name, table in tables.items()}
    fates, checks, units = list[pl.DataFrame](), list[Check](), Units()

    def parts(db: database.Connection) -> Iterator[pa.RecordBatchReader]:
        files, (key, key_of_stays) = [staged[table] for table in tables], shard_keys
        ranges = shards.conditions(db, files, key, build.memory_gb, "unit_stays" in common)
        for number, condition in enumerate(ranges):
            build.progress("checking values", number / len(ranges))
            for table in {*tables, *(x for spec in tables.values() for x in spec["also_reads"])}:
                database.read(db, staged[table]).filter(condition).create_view(f"raw_{table}")
            check_readings(db, queries, in_use, concepts, order, is_own=bool(own))
            fates.append(db.sql(sql.text("events/fates")).pl())
            computed = computation.run(db, condition.replace(key, key_of_stays))
            rows = [(DERIVED, *fate, count) for fate, count in computed.items()]
            fates.append(pl.DataFrame(rows, fates[0].schema, orient="row"))
            # No step needs an order. It helps readers, but would double a large source's time.
            kept = db.table("kept").order(_ORDER) if len(ranges) == 1 else db.table("kept")
            yield kept.to_arrow_reader(shards.ROW_GROUP_ROWS)

    with database.connect(build, common) as db:
        if coded := {n: c for n, c in concepts.items() if "codes" in c and "diagnoses" in common}:
            create_coded_scores(db, coded)
        if own:
            database.read(db, staged["events"]).create_view("raw_events")
            found = define_own_concepts(db, concepts, **own)
            if not own["used"] and found.check.is_hard:
                return Summary(checks=[found.check])
            recorded, units, checks = found.recorded, found.units, [found.check] * (not own["used"])
        recorded |= coded.keys()
        order = to_derive(concepts, derived, recorded)
        if own:
            concepts = definitions_of(own["used"] or {*recorded, *order}, concepts)
        write_json(build.out.with_name("units.json"), replace(units, recorded=sorted(recorded)))
        listed.define_concepts(db, concepts, items, {*read["table"], *tables, DERIVED}, is_export)
        recording = {
            name: _recording(db, staged, main_tables.get(name), tables)
            for name in sorted(recorded)
            if concepts[name].get("state") == "treatment" and not is_export
        }
        computation = computation_of(concepts, recorded, order, recording, bool(coded))
        shards.write_parts(build.out, parts(db))
    ledger, adds_up = make_ledger(read, pl.concat(fates), items, set(concepts))
    ledger.write_parquet(build.out.with_stem("ledger"))
    expected = {*(units.found if own else recorded), *order}
    inputs = [name for name in expected if concepts[name].get("is_input", True)]
    lacking = set(own_formulas) - expected  # some part of these is not in the source
    checks = [
        adds_up,
        *check_losses(ledger, sorted({*inputs, *lacking}), may_be_empty=recording),
        *checks,
    ]
    return Summary(tables={"ledger": shown_ledger(ledger)}, checks=checks)


def computation_of(
    concepts: Concepts,
    recorded: set[str],
    derived: list[str],
    recording: dict[str, str],
    has_coded_scores: bool = False,
) -> Computation:
    valid = {name: listed.closed_range(concepts[name]["valid"]) for name in derived}
    return Computation.of(concepts, recorded, derived, valid, recording, has_coded_scores)


def _rows_read(
    staged: dict[str, Path], tables: dict[str, EventTable], items: listed.Items
) -> pl.DataFrame:
    counts = (pl.read_parquet(counts_file(staged[name]), glob=False) for name in tables)
    read = pl.concat([pl.DataFrame(schema=COUNTS), *counts])
    for name, table in tables.items():
        if dictionary := table["dictionary"]:
            labels = pl.read_parquet(staged[dictionary], glob=False)
            expected = pl.DataFrame(items, listed.ITEM_SCHEMA).filter(table=name)
            listed.require_expected_labels(expected, labels, dictionary)
            read = listed.with_labels(read, name, labels)
        is_descriptor = (pl.col("table") == name) & pl.col("item").is_in(table["described_by"])
        fate = pl.when(is_descriptor).then(pl.lit("describes a stay or a specimen"))
        read = read.with_columns(fate=pl.coalesce("fate", fate))
    return read


def _recording(
    db: database.Connection,
    staged: dict[str, Path],
    table: str | None,
    tables: dict[str, EventTable],
) -> str:
    """A treatment is taken to be absent only where its main table would show it."""
    if table and not counts_file(staged[table]).exists():
        return f"{EVERY_STAY} WHERE false"
    if not table or not (minute := tables[table]["shows_recording"]):
        return EVERY_STAY
    database.read(db, staged[table]).create_view("whole_table")
    entries = f"SELECT *, {minute} AS minute FROM whole_table"
    query = sql.over(f"{tables[table]['query'].partition('/')[0]}/recording", entries=entries)
    db.execute(f"CREATE TABLE IF NOT EXISTS recording_{table} AS {query}")
    return f"FROM recording_{table}"

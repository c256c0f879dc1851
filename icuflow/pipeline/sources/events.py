"""The common `events` table: every valid measurement, in clinical units, with when it was known."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from icuflow import sql
from icuflow.errors import UserError
from icuflow.files import write_json
from icuflow.pipeline import database, shards
from icuflow.pipeline.sources import volumes
from icuflow.pipeline.sources.batches import counts_file
from icuflow.pipeline.sources.ledger import DERIVED, check_losses, make_ledger, shown_ledger
from icuflow.pipeline.sources.own_concepts import Concepts, define_own_concepts, definitions_of
from icuflow.store.step import Build, Summary

ITEM_SCHEMA = {
    **dict.fromkeys(["concept", "table", "item", "label", "fluid", "unless"], pl.String),
    **dict.fromkeys(["convert", "flag_text"], pl.String),
    "scale": pl.Float64,
    "arterial_only": pl.Boolean,
    "priority": pl.Int8,
}
# A source's queries may leave these columns out.
_OPTIONAL_COLUMNS = """
    SELECT NULL::TIMESTAMP AS replaced_at, NULL::TEXT AS problem, NULL::BIGINT AS readings,
        NULL::TINYINT AS priority, NULL::TEXT AS item, NULL::BOOLEAN AS is_inflow,
        NULL::DOUBLE AS hours_covered
    WHERE false"""
_IS_VOLUME = "concept IN (SELECT concept FROM concepts WHERE is_summed)"
KEPT = """
    SELECT subject_id, stay_id, time, known_at, replaced_at, concept, value
    FROM checked WHERE problem IS NULL"""
_ORDER = "subject_id, time, concept, value, known_at, replaced_at, stay_id"


def build_events(
    build: Build,
    staged: dict[str, Path],
    common: dict[str, Path],
    concepts: Concepts,
    items: list[dict[str, Any]],
    queries: dict[str, str],
    derived: dict[str, list[str]],
    dictionaries: dict[str, str],
    described_by: dict[str, list[str]],
    shard_key: str,
    own: dict[str, Any] | None,
) -> Summary:
    """`queries`, `dictionaries` and `described_by` are by raw table. `items` has the whole
    dictionary's. A source that names its own concepts has `own`, for `define_own_concepts`."""
    in_use = pl.DataFrame([item for item in items if item["concept"] in concepts], ITEM_SCHEMA)
    read = pl.concat(pl.read_parquet(counts_file(staged[table]), glob=False) for table in queries)
    for table, dictionary in dictionaries.items():
        labels = pl.read_parquet(staged[dictionary], glob=False)
        _require_expected_labels(in_use.filter(table=table), labels, dictionary)
        read = _with_labels(read, table, labels)
    for table, names in described_by.items():
        is_descriptor = (pl.col("table") == table) & pl.col("item").is_in(names)
        fate = pl.when(is_descriptor).then(pl.lit("describes a stay or a specimen"))
        read = read.with_columns(fate=pl.coalesce("fate", fate))
    fates, checks, expected = [], [], concepts

    def parts(db: database.Connection) -> Iterator[pa.RecordBatchReader]:
        tables = [staged[table] for table in queries]
        ranges = shards.conditions(db, tables, shard_key, build.memory_gb, "unit_stays" in common)
        for number, condition in enumerate(ranges):
            build.progress("checking values", number / len(ranges))
            for table in queries:
                database.read(db, staged[table]).filter(condition).create_view(f"raw_{table}")
            check_readings(db, queries, in_use, concepts, derived, is_own=bool(own))
            fates.append(db.sql(sql.text("events/fates")).pl())
            # No step needs an order. It helps readers, but would double a large source's time.
            kept = db.sql(KEPT).order(_ORDER) if len(ranges) == 1 else db.sql(KEPT)
            yield kept.to_arrow_reader(shards.ROW_GROUP_ROWS)

    with database.connect(build, common) as db:
        if own:
            database.read(db, staged["events"]).create_view("raw_events")
            found = define_own_concepts(db, concepts, derived, **own)
            expected = found.concepts
            concepts = definitions_of(own["used"] or found.concepts, concepts)
            derived, checks = found.derived, [] if own["used"] else [found.check]
            if any(check.is_hard for check in checks):
                return Summary(checks=checks)
            write_json(build.out.with_name("units.json"), found.units)
        define_concepts(db, concepts, items, {*read["table"], *queries, DERIVED})
        shards.write_parts(build.out, parts(db))
    ledger, adds_up = make_ledger(read, pl.concat(fates), items, set(concepts))
    ledger.write_parquet(build.out.with_stem("ledger"))
    checks = [adds_up, *check_losses(ledger, sorted(expected)), *checks]
    return Summary(tables={"ledger": shown_ledger(ledger)}, checks=checks)


def _require_expected_labels(items: pl.DataFrame, dictionary: pl.DataFrame, name: str) -> None:
    """Item ids have changed meaning between releases, so each is checked against its label."""
    entries = {str(entry["itemid"]): entry for entry in dictionary.to_dicts()}
    for item in items.drop_nulls("label").to_dicts():
        entry = entries.get(item["item"], {})
        for key in sorted(entry.keys() & {"label", "fluid"}):
            if str(entry[key]).casefold() != item[key].casefold():
                raise UserError(
                    f"{name} gives item {item['item']} the {key} {entry[key]!r}, "
                    f"but the concept {item['concept']} expects {item[key]!r}. If the item is "
                    f"still right, restate it under [concepts.{item['concept']}] in the study."
                )


def _with_labels(read: pl.DataFrame, table: str, dictionary: pl.DataFrame) -> pl.DataFrame:
    labels = {str(item): label for item, label in dictionary["itemid", "label"].rows()}
    label = pl.col("item").replace_strict(labels, default=None, return_dtype=pl.String)
    return read.with_columns(detail=pl.when(table=table).then(label).otherwise("detail"))


def define_concepts(
    db: database.Connection, concepts: Concepts, items: list[dict[str, Any]], origins: set[str]
) -> None:
    ranges = [
        (name, *_closed_range(concept["valid"]), concept["aggregate"] == "sum")
        for name, concept in concepts.items()
    ]
    words = [
        (item["concept"], item["item"], word.lower(), number)
        for item in items
        for word, number in item["words"].items()
    ]
    word_schema = dict.fromkeys(["concept", "item", "word"], pl.String) | {"number": pl.Float64}
    names = ["concept", "lowest", "highest", "is_summed"]
    db.register("ranges", pl.DataFrame(ranges, names, orient="row"))
    db.register("listed_items", pl.DataFrame(items, ITEM_SCHEMA))
    db.register("words", pl.DataFrame(words, word_schema, orient="row"))
    db.register("origins", pl.DataFrame({"origin": sorted(origins)}))
    db.execute(sql.text("events/concepts"))


def _closed_range(valid: dict[str, float]) -> tuple[float, float]:
    lowest = valid["min"] if "min" in valid else math.nextafter(valid["above"], math.inf)
    highest = valid["max"] if "max" in valid else math.nextafter(valid["below"], -math.inf)
    return lowest, highest


def check_readings(
    db: database.Connection,
    queries: dict[str, str],
    items: pl.DataFrame,
    concepts: Concepts,
    derived: Iterable[str],
    is_own: bool,
) -> None:
    """Fills the table `checked` from one shard's raw tables."""

    def of(query: str, origin: str | None) -> str:
        named = f", '{origin}'::origin_name AS origin" if origin else ""
        return f"SELECT *{named} FROM (\n{sql.text(query)})"

    def union(parts: Iterable[str]) -> str:
        return " UNION ALL BY NAME ".join(f"({part})" for part in (*parts, _OPTIONAL_COLUMNS))

    summed = [name for name, concept in concepts.items() if concept["aggregate"] == "sum"]
    tables = {table: of(query, None if is_own else table) for table, query in queries.items()}
    holding = set(items.filter(pl.col("concept").is_in(summed))["table"])
    if with_volumes := [table for table in tables if table in holding or (is_own and summed)]:
        volumes.create_entries(db, union(f"{tables[t]} WHERE {_IS_VOLUME}" for t in with_volumes))
        if any("is_inflow" in tables[table] for table in with_volumes):
            volumes.net_irrigant(db)
        tables |= {table: f"{tables[table]} WHERE NOT {_IS_VOLUME}" for table in with_volumes}
    readings = union([*tables.values(), *[of("events/volumes", None)] * bool(with_volumes)])
    db.execute(
        f"CREATE OR REPLACE TABLE checked AS {sql.over('events/checked', readings=readings)}"
    )
    if items["priority"].sum():
        database.create(db, "checked", "events/second_places")
    if derived:
        readings = union(of(f"derived/{name}", DERIVED) for name in derived)
        db.execute(f"INSERT INTO checked BY NAME {sql.over('events/checked', readings=readings)}")

"""The common `events` table: every valid measurement, in clinical units, with when it was known."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from icuflow import sql
from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.settings import MOST_CONCEPTS, RESERVED_NAMES
from icuflow.pipeline.sources import shards
from icuflow.pipeline.store.step import Build, Check, Summary

_MOST_DROPPED = 0.2
_ITEM_SCHEMA = {
    **dict.fromkeys(["concept", "table", "item", "label", "fluid", "unless"], pl.String),
    **dict.fromkeys(["convert", "flag_text"], pl.String),
    "scale": pl.Float64,
    "arterial_only": pl.Boolean,
}
# A source's queries may leave these columns out.
_OPTIONAL_COLUMNS = """
    SELECT NULL::TIMESTAMP AS replaced_at, NULL::TEXT AS problem, NULL::BIGINT AS readings
    WHERE false"""
_KEPT = """
    SELECT subject_id, stay_id, time, known_at, replaced_at, concept, value
    FROM checked WHERE problem IS NULL"""
_ORDER = "subject_id, time, concept, value, known_at, replaced_at, stay_id"


def build_events(
    build: Build,
    staged: dict[str, Path],
    patients: Path,
    stays: Path,
    concepts: dict[str, dict[str, Any]],
    queries: dict[str, str],
    derived: dict[str, list[str]],
    dictionaries: dict[str, str],
    shard_key: str,
    names_own_concepts: bool,
) -> Summary:
    """`queries` and `dictionaries` are by raw table; `concepts` give `valid` and `items`."""
    if names_own_concepts:
        concepts, derived = _own_concepts(staged["events"], concepts, derived)
    items = pl.DataFrame(
        [item | {"concept": name} for name in concepts for item in concepts[name]["items"]],
        schema=_ITEM_SCHEMA,
    )
    for table, dictionary in dictionaries.items():
        _require_expected_labels(items.filter(table=table), staged[dictionary])

    counts = []

    def parts(db: database.Connection) -> Iterator[pa.RecordBatchReader]:
        ranges = shards.conditions(db, map(staged.__getitem__, queries), shard_key, build.memory_gb)
        for number, condition in enumerate(ranges):
            build.progress("checking values", number / len(ranges))
            for table in queries:
                database.read(db, staged[table]).filter(condition).create_view(f"raw_{table}")
            _check_readings(db, list(queries.values()), [f"derived/{name}" for name in derived])
            counts.append(db.sql(sql.text("events/counts")).pl())
            # No step needs an order. It helps readers, but would double a large source's time.
            kept = db.sql(_KEPT).order(_ORDER) if len(ranges) == 1 else db.sql(_KEPT)
            yield kept.to_arrow_reader(shards.ROW_GROUP_ROWS)

    with database.connect(build, {"patients": patients, "stays": stays}) as db:
        _define_concepts(db, concepts, items)
        shards.write_parts(build.out, parts(db))
    return _summarise(pl.concat(counts), sorted(concepts))


def _own_concepts(
    events: Path, dictionary: dict[str, dict[str, Any]], derivable: dict[str, list[str]]
) -> tuple[dict[str, dict[str, Any]], dict[str, list[str]]]:
    """Those in a user's table, and those that follow from them. A new one has no range."""
    names = pl.scan_parquet(events, glob=False).select(pl.col("concept").drop_nulls().unique())
    found = set(names.collect()["concept"]) - {""}
    if not 0 < len(found) <= MOST_CONCEPTS:
        raise UserError(f"The events name {len(found):,} concepts, not 1 to {MOST_CONCEPTS:,}.")
    if reserved := found & set(RESERVED_NAMES):
        raise UserError(f"The events have a concept named {reserved.pop()}, which is reserved.")
    derived = {n: parts for n, parts in derivable.items() if n not in found and found >= set(parts)}
    unbounded = {"valid": {"min": -1e9, "max": 1e9}, "items": []}
    return {name: dictionary.get(name, unbounded) for name in sorted({*found, *derived})}, derived


def _require_expected_labels(items: pl.DataFrame, dictionary_file: Path) -> None:
    """Item ids have changed meaning between releases, so each is checked against its label."""
    dictionary = pl.read_parquet(dictionary_file, glob=False)
    entries = {str(entry["itemid"]): entry for entry in dictionary.to_dicts()}
    for item in items.drop_nulls("label").to_dicts():
        entry = entries.get(item["item"], {})
        for key in sorted(entry.keys() & {"label", "fluid"}):
            if str(entry[key]).casefold() != item[key].casefold():
                raise UserError(
                    f"{dictionary_file.stem} gives item {item['item']} the {key} {entry[key]!r}, "
                    f"but the concept {item['concept']} expects {item[key]!r}. If the item is "
                    f"still right, restate it under [concepts.{item['concept']}] in the study."
                )


def _define_concepts(
    db: database.Connection, concepts: dict[str, dict[str, Any]], items: pl.DataFrame
) -> None:
    ranges = [(name, *_closed_range(concept["valid"])) for name, concept in concepts.items()]
    db.register("ranges", pl.DataFrame(ranges, ["concept", "lowest", "highest"], orient="row"))
    db.register("listed_items", items)
    db.execute(sql.text("events/concepts"))


def _closed_range(valid: dict[str, float]) -> tuple[float, float]:
    lowest = valid["min"] if "min" in valid else math.nextafter(valid["above"], math.inf)
    highest = valid["max"] if "max" in valid else math.nextafter(valid["below"], -math.inf)
    return lowest, highest


def _check_readings(db: database.Connection, queries: list[str], derived: list[str]) -> None:
    def define_readings(names: list[str]) -> None:
        parts = [f"({text})" for text in (*map(sql.text, names), _OPTIONAL_COLUMNS)]
        db.execute(f"CREATE OR REPLACE VIEW readings AS {' UNION ALL BY NAME '.join(parts)}")

    define_readings(queries)
    database.create(db, "checked", "events/checked")
    if derived:
        define_readings(derived)
        db.execute(f"INSERT INTO checked BY NAME {sql.text('events/checked')}")


def _summarise(counts: pl.DataFrame, concepts: list[str]) -> Summary:
    reasons = sorted(set(counts["outcome"]) - {"kept"})
    totals = {name: dict.fromkeys(["kept", *reasons], 0) for name in concepts}
    for concept, outcome, readings in counts.rows():
        totals[concept][outcome] += readings
    empty = [name for name, total in totals.items() if not total["kept"]]
    shares = {
        name: 1 - total["kept"] / sum(total.values())
        for name, total in totals.items()
        # Venous gases are left out by design, and say nothing of the data's quality.
        if sum(total.values()) - total["kept"] - total.get("venous", 0)
        > _MOST_DROPPED * sum(total.values())
    }
    lossy = ", ".join(f"{name} ({share:.0%})" for name, share in shares.items())
    dropped = sum(total[reason] for total in totals.values() for reason in reasons)
    return Summary(
        {
            "values dropped": dropped,
            "share dropped": dropped / max(1, int(counts["readings"].sum())),
        },
        {"values by concept": [{"concept": name, **total} for name, total in totals.items()]},
        [
            Check("concepts_have_values", not empty, f"no value for: {', '.join(empty) or 'none'}"),
            Check(
                "few_values_dropped",
                not lossy,
                f"over {_MOST_DROPPED:.0%} of values dropped for: {lossy or 'none'}",
            ),
        ],
    )

"""Checks the readings of one shard's raw tables."""

from collections.abc import Iterable

import polars as pl

from icuflow import sql
from icuflow.pipeline import database
from icuflow.pipeline.sources import volumes
from icuflow.pipeline.sources.ledger import DERIVED
from icuflow.pipeline.sources.own_concepts import Concepts

# A source's queries may leave these columns out.
_OPTIONAL_COLUMNS = """
    SELECT NULL::TIMESTAMP AS replaced_at, NULL::TEXT AS problem, NULL::BIGINT AS readings,
        NULL::TINYINT AS priority, NULL::TEXT AS item, NULL::BOOLEAN AS is_inflow,
        NULL::DOUBLE AS hours_covered, NULL::TIMESTAMP AS ends_at, NULL::BOOLEAN AS is_span,
        NULL::TEXT AS series
    WHERE false"""
_IS_VOLUME = "concept IN (SELECT concept FROM concepts WHERE is_summed)"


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
    # One statement for all the tables would leave each too little memory, and spill.
    parts = [*tables.values(), *[of("events/volumes", None)] * bool(with_volumes)]
    for number, part in enumerate(parts):
        into = "INSERT INTO checked BY NAME" if number else "CREATE OR REPLACE TABLE checked AS"
        db.execute(f"{into} {sql.over('events/checked', readings=union([part]))}")
    states = [name for name, concept in concepts.items() if "state" in concept]
    if items.remove(pl.col("concept").is_in(states))["priority"].sum():
        database.create(db, "checked", "events/second_places")
    if derived := [name for name in derived if "formula" not in concepts[name]]:
        readings = union(of(f"derived/{name}", DERIVED) for name in derived)
        db.execute(f"INSERT INTO checked BY NAME {sql.over('events/checked', readings=readings)}")

"""What a Parquet file holds, whatever the order of its rows."""

import glob
from functools import cache
from pathlib import Path
from typing import Any

import duckdb


def read(database: duckdb.DuckDBPyConnection, path: Path) -> duckdb.DuckDBPyRelation:
    # Brackets in a folder's name would make a pattern, and "a=b" a column.
    return database.read_parquet(glob.escape(str(path)), hive_partitioning=False)


@cache
def _for_describing() -> duckdb.DuckDBPyConnection:
    """Starting a database takes longer than describing a small file."""
    return duckdb.connect(config={"enable_external_file_cache": False})


def describe_parquet(path: Path) -> dict[str, Any]:
    """The schema, the row count and a sum over the rows that ignores their order."""
    with _for_describing().cursor() as database:
        database.execute("SET enable_progress_bar = false")
        table = read(database, path)
        [(rows, total)] = table.aggregate("count(*), sum(hash(hash(*COLUMNS(*))))").fetchall()
        schema = dict(zip(table.columns, map(str, table.types), strict=True))
    return {"rows": rows, "schema": schema, "sum": total}


def count_bad_keys(path: Path, key: str) -> int:
    """The rows whose key is empty or repeated."""
    with _for_describing().cursor() as database:
        [(count,)] = read(database, path).aggregate(f"count(*) - count(DISTINCT {key})").fetchall()
    return int(count)

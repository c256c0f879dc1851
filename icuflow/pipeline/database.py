"""DuckDB over Parquet files, within the study's memory limit."""

import glob
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
from joblib import cpu_count

from icuflow import sql
from icuflow.pipeline.store.step import Build

Connection = duckdb.DuckDBPyConnection
# DuckDB's limit covers its own buffers only; Python and the Parquet writer need the rest.
_SHARE_OF_MEMORY = 0.6
# Each thread holds blocks that cannot spill, so too many would run out of memory.
_THREADS_PER_GB = 4


@contextmanager
def connect(build: Build, tables: Mapping[str, Path]) -> Iterator[Connection]:
    """A database with a view of each file, which spills into the workspace."""
    config: dict[str, Any] = {
        "memory_limit": f"{build.memory_gb * _SHARE_OF_MEMORY:.3f}GB",
        "temp_directory": str(build.scratch / "duckdb"),
        "threads": min(build.threads or cpu_count(), int(_THREADS_PER_GB * build.memory_gb)),
        "autoinstall_known_extensions": False,
    }
    with duckdb.connect(config=config) as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(sql.text("macros"))
        for name, path in tables.items():
            read(database, path).create_view(name)
        yield database


def read(database: Connection, path: Path) -> duckdb.DuckDBPyRelation:
    # Brackets in a folder's name would make a pattern, and "a=b" a column.
    return database.read_parquet(glob.escape(str(path)), hive_partitioning=False)


def create(database: Connection, table: str, query: str, **parameters: Any) -> None:
    """Store the result of the named query as a table."""
    database.execute(f"CREATE OR REPLACE TABLE {table} AS {sql.text(query)}", parameters)


def export(database: Connection, path: Path, query: str, **parameters: Any) -> None:
    """Write the result of the named query, without holding it in memory."""
    statement = f"COPY (\n{sql.text(query)}) TO $file (FORMAT parquet, COMPRESSION snappy)"
    database.execute(statement, parameters | {"file": str(path)})


@cache
def _for_describing() -> Connection:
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

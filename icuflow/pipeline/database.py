"""DuckDB over Parquet files, within the study's memory limit."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from joblib import cpu_count

from icuflow import sql
from icuflow.pipeline.step_settings import Query
from icuflow.store.parquet import read
from icuflow.store.step import Build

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
        try:
            yield database
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # which is what DuckDB makes of Ctrl-C
                raise KeyboardInterrupt from None
            raise


def create(database: Connection, table: str, query: str, **parameters: Any) -> None:
    """Store the result of the named query as a table."""
    database.execute(f"CREATE OR REPLACE TABLE {table} AS {sql.text(query)}", parameters)


def rows_of(database: Connection, query: Query) -> pl.DataFrame:
    return fetch(database, sql.over(query["name"], **query["tables"]), **query["parameters"])


def fetch(database: Connection, text: str, **parameters: Any) -> pl.DataFrame:
    """DuckDB advises `sql` to save a copy, but that binds the query twice, which takes longer."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return pl.DataFrame(database.execute(text, parameters).to_arrow_table())


def export(
    database: Connection,
    path: Path,
    query: str,
    names: dict[str, str] | None = None,
    **parameters: Any,
) -> None:
    """Write the named query's result, without holding it in memory. `names` renames columns."""
    renamed = ", ".join(f"{old} AS {new}" for old, new in (names or {}).items())
    text = f"SELECT * RENAME ({renamed}) FROM (\n{sql.text(query)})" if names else sql.text(query)
    statement = f"COPY (\n{text}) TO $file (FORMAT parquet, COMPRESSION snappy)"
    database.execute(statement, parameters | {"file": str(path)})

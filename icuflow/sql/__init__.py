"""DuckDB queries, one per table, and the layout of each kind of source."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


def path(name: str) -> Path:
    """Of a query here, such as "eicu/lab", or in a task's folder, as "tasks/KIND/examples"."""
    return (FOLDER.parent if name.startswith("tasks/") else FOLDER) / f"{name}.sql"


@cache
def text(name: str) -> str:
    return path(name).read_text(encoding="utf-8")


def over(name: str, **tables: str) -> str:
    """The query, with SQL in the place of some tables that it reads."""
    parts = ", ".join(f"{table} AS NOT MATERIALIZED (\n{query})" for table, query in tables.items())
    return f"WITH {parts} FROM (\n{text(name)})" if tables else text(name)


@cache
def layouts() -> dict[str, dict[str, Any]]:
    """Each `layout.toml` by kind of source, unchecked, so that `--help` stays quick."""
    return {
        file.parent.name.replace("_", "-"): tomllib.loads(file.read_text(encoding="utf-8"))
        for file in sorted(FOLDER.glob("*/layout.toml"))
    }

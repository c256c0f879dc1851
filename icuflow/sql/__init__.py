"""DuckDB queries, one per table, and the layout of each kind of source."""

from pathlib import Path

FOLDER = Path(__file__).parent


def path(name: str) -> Path:
    """Of a query here, such as "eicu/lab", or in a task's folder, as "tasks/KIND/examples"."""
    return (FOLDER.parent if name.startswith("tasks/") else FOLDER) / f"{name}.sql"


def text(name: str) -> str:
    return path(name).read_text(encoding="utf-8")

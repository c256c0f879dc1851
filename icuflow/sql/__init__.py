"""DuckDB queries, one per table, and the layout of each kind of source."""

from pathlib import Path

FOLDER = Path(__file__).parent


def text(name: str) -> str:
    """The query called `name`, such as "cohorts/icu_mortality"."""
    return (FOLDER / f"{name}.sql").read_text(encoding="utf-8")

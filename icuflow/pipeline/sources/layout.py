"""Which tables and columns each kind of source has, from `sql/<kind>/layout.toml`."""

import tomllib
from functools import cache
from typing import Literal

from icuflow import sql
from icuflow.pipeline.settings import Settings

CODED_TABLES = {
    "admissions": "One row per hospital admission.",
    "diagnoses": "One row per diagnosis, with when it was known.",
    "procedures": "One row per procedure, with when it was known.",
    "medications": "One row per drug order, with when it was known.",
}
EXPORT_FORMAT = 1
"""Of what a MEDS export holds beyond the standard."""


class Table(Settings):
    columns: dict[str, Literal["integer", "number", "time", "text"]] = {}
    optional: tuple[str, ...] = ()
    """Columns that are empty if the file lacks them."""
    hindsight: tuple[str, ...] = ()
    """Columns about how a stay ended. They are optional when new patients are scored."""
    reader: str = "database"
    """Names a case of `workflow/readers.py`."""
    item_column: str | None = None
    item_match: Literal["exact", "pattern", "column"] = "exact"
    """How a concept's item picks its values: by `item_column`, or by naming a column."""
    always_keep: tuple[str, ...] = ()
    dictionary: str | None = None
    """The table that labels this one's items."""
    published_rows: dict[str, int] = {}

    @property
    def holds_events(self) -> bool:
        return self.item_column is not None or self.item_match == "column"


class Layout(Settings):
    title: str
    folder: str
    shard_key: str
    """The column of every event table by which a large source is processed in parts."""
    version_table: str | None = None
    """The table whose row count tells the release."""
    names_own_concepts: bool = False
    """If so, the files say which concepts there are. If not, the dictionary's items do."""
    default_min_age: float = 18
    outcomes: tuple[str, ...] = ("hospital",)
    needs: dict[str, tuple[str, ...]]
    """The tables behind each common table but `events`."""
    tables: dict[str, Table]


@cache
def layout_of(source_kind: str) -> Layout:
    folder = source_kind.replace("-", "_")
    fields = tomllib.loads((sql.FOLDER / folder / "layout.toml").read_text(encoding="utf-8"))
    return Layout(folder=folder, **fields)

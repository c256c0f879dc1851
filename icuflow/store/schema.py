"""The declared shape of a table. Its check, its schema in the UI and its docs follow from this."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

Type = Literal["id", "integer", "number", "text", "boolean", "time", "date", "list"]
_DUCKDB_TYPES = {
    "id": ("BIGINT", "VARCHAR"),
    "integer": ("BIGINT", "INTEGER", "UINTEGER", "TINYINT"),
    "number": ("DOUBLE",),
    "text": ("VARCHAR",),
    "boolean": ("BOOLEAN",),
    "time": ("TIMESTAMP",),
    "date": ("DATE",),
    "list": ("DOUBLE[]", "BIGINT[]"),
}


@dataclass(frozen=True)
class Schema:
    row: str
    """What one row is, such as "a person"."""
    columns: Mapping[str, tuple[Type, str]]
    """Each one's type and meaning."""
    key: str | None = None
    is_open: bool = False
    """Whether the table may have further columns."""
    is_optional: bool = False
    """Whether a step may leave the table out."""

    def having(self, **columns: tuple[Type, str]) -> Schema:
        return replace(self, columns={**self.columns, **columns})

    def faults(self, found: Mapping[str, str]) -> list[str]:
        """`found` has a file's columns, each with its type in DuckDB."""
        extra = [] if self.is_open else [name for name in found if name not in self.columns]
        return [f"{name} is not declared" for name in extra] + [
            f"{name} is {found.get(name, 'missing')}, but should be {kind}"
            for name, (kind, _) in self.columns.items()
            if found.get(name) not in _DUCKDB_TYPES[kind]
        ]

"""Streams a raw CSV table into typed Parquet, keeping only the columns and items in use."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from icuflow.errors import UserError
from icuflow.pipeline.sources import csv_files
from icuflow.pipeline.store.step import Build, Check, Summary

_BATCH_ROWS = 500_000
_TYPES = {
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "time": pl.Datetime("us"),
    "text": pl.String(),
}


@dataclass
class _Tally:
    rows: int = 0
    filled: Counter[str] = field(default_factory=Counter)
    unparsed: Counter[str] = field(default_factory=Counter)
    items_seen: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Selection:
    column: str
    items: list[str]
    are_patterns: bool

    def apply(self, rows: pl.DataFrame, kind: str, separator: str) -> pl.DataFrame:
        # A batch has few distinct items, so only those are parsed and matched.
        spellings = rows[self.column].unique()
        items = csv_files.parse(spellings, kind, separator)[0].cast(pl.String)
        if self.are_patterns:
            is_wanted = items.str.contains("|".join(f"(?:{item})" for item in self.items))
        else:
            is_wanted = items.is_in(self.items)
        # An item that does not parse stays in, to be counted like any other such value.
        wanted = spellings.filter(is_wanted.fill_null(True)).drop_nulls()
        return rows.filter(pl.col(self.column).is_in(wanted.implode()))


def stage_table(
    build: Build,
    raw: list[Path],
    columns: dict[str, str],
    item_column: str | None = None,
    items: list[str] | None = None,
    items_are_patterns: bool = False,
) -> Summary:
    selection = _Selection(item_column, items or [], items_are_patterns) if item_column else None
    schema = pl.DataFrame(schema={name: _TYPES[columns[name]] for name in sorted(columns)})
    tally = _Tally()
    with pq.ParquetWriter(build.out, schema.to_arrow().schema, compression="lz4") as writer:
        for path in raw:
            for rows in _typed_batches(path, columns, selection, tally):
                writer.write_table(rows.to_arrow())
                build.progress("rows", tally.rows, 0)
            _require_mostly_parsed(path, columns, tally)

    unparsed = ", ".join(f"{count:,} in {name}" for name, count in (+tally.unparsed).items())
    detail = f"values that did not parse, now empty: {unparsed}" if unparsed else "all parsed"
    checks = [Check("values_parse", not unparsed, detail)]
    facts: dict[str, int | float | str] = {"raw rows": tally.rows}
    if selection and not items_are_patterns:
        absent = sorted(set(selection.items) - tally.items_seen)
        facts["items with no row"] = ", ".join(absent) or "none"
    return Summary(facts, checks=checks)


def _typed_batches(
    path: Path, columns: dict[str, str], selection: _Selection | None, tally: _Tally
) -> Iterator[pl.DataFrame]:
    names = sorted(columns)
    with csv_files.reading(path):
        header = csv_files.find_header(path, names)
        for text in csv_files.scan_text(path, header, names).collect_batches(
            chunk_size=_BATCH_ROWS
        ):
            if all(text.null_count().row(0)):
                text = text.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
            tally.rows += text.height
            if selection:
                text = selection.apply(text, columns[selection.column], header.separator)
            typed = {}
            for name in names:
                typed[name], failures = csv_files.parse(text[name], columns[name], header.separator)
                tally.unparsed[name] += failures
                tally.filled[name] += typed[name].count()
            if selection:
                tally.items_seen.update(typed[selection.column].unique().cast(pl.String))
            yield pl.DataFrame(typed)


def _require_mostly_parsed(path: Path, columns: dict[str, str], tally: _Tally) -> None:
    for name, failures in tally.unparsed.items():
        if failures > tally.filled[name]:
            raise UserError(
                f"{path}: the column {name} should hold {csv_files.EXPECTED[columns[name]]}, "
                f"but {failures:,} of its {failures + tally.filled[name]:,} values are not."
            )

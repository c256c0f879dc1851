"""Streams a raw CSV table into typed Parquet, keeping only the columns and items in use."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from icuflow.errors import UserError
from icuflow.pipeline.sources import raw_files
from icuflow.pipeline.store.step import Build, Check, Summary

_BATCH_ROWS = 500_000
_TYPES = {
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "time": pl.Datetime("us"),
    "text": pl.String(),
}


@dataclass
class Tally:
    rows: int = 0
    unparsed: Counter[str] = field(default_factory=Counter)

    def check(self) -> Check:
        counts = ", ".join(f"{count:,} in {name}" for name, count in (+self.unparsed).items())
        detail = f"values that did not parse, now empty: {counts}" if counts else "all parsed"
        return Check("values_parse", not counts, detail)


@dataclass(frozen=True)
class _Selection:
    column: str
    items: list[str]
    are_patterns: bool

    def apply(self, rows: pl.DataFrame, kind: str, separator: str) -> pl.DataFrame:
        # A batch has few distinct items, so only those are parsed and matched.
        spellings = rows[self.column].unique()
        items = raw_files.parse(spellings, kind, separator)[0].cast(pl.String)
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
    optional: Iterable[str] = (),
) -> Summary:
    selection = _Selection(item_column, items or [], items_are_patterns) if item_column else None
    schema = pl.DataFrame(schema={name: _TYPES[columns[name]] for name in sorted(columns)})
    tally, absent = Tally(), set(items or [])
    with pq.ParquetWriter(build.out, schema.to_arrow().schema, compression="lz4") as writer:
        for path in raw:
            present = columns_of(path, sorted(set(columns) - set(optional)))
            found = {name: kind for name, kind in columns.items() if name in present}
            for rows in typed_batches(path, found, tally, selection):
                writer.write_table(pl.concat([schema, rows], how="diagonal").to_arrow())
                if item_column:
                    absent -= set(rows[item_column].unique().cast(pl.String))
                build.progress("reading", 0)
    facts: dict[str, int | float | str] = {"raw rows": tally.rows}
    if selection and not items_are_patterns:
        facts["items with no row"] = ", ".join(sorted(absent)) or "none"
    return Summary(facts, checks=[tally.check()])


def columns_of(path: Path, required: list[str]) -> list[str]:
    with raw_files.reading(path):
        return raw_files.find_header(path, required).names


def typed_batches(
    path: Path, columns: dict[str, str], tally: Tally, selection: _Selection | None = None
) -> Iterator[pl.DataFrame]:
    """A value that does not parse is counted. A column of mostly such values is an error."""
    names = sorted(columns)
    parsed, unparsed = Counter[str](), Counter[str]()
    with raw_files.reading(path):
        header = raw_files.find_header(path, names)
        rows = raw_files.scan_text(path, header, names)
        for text in rows.collect_batches(chunk_size=_BATCH_ROWS):
            # An empty line leaves every column empty, but perhaps for blanks in the first.
            if text.null_count().row(0).count(0) <= 1:
                text = text.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
            tally.rows += text.height
            if selection:
                text = selection.apply(text, columns[selection.column], header.separator)
            typed = {}
            for name in names:
                typed[name], failures = raw_files.parse(text[name], columns[name], header.separator)
                unparsed[name] += failures
                parsed[name] += typed[name].count()
            yield pl.DataFrame(typed)
    tally.unparsed += unparsed
    for name, failures in unparsed.items():
        if failures > parsed[name]:
            raise UserError(
                f"{path}: the column {name} should hold {raw_files.EXPECTED[columns[name]]}, "
                f"but {failures:,} of its {failures + parsed[name]:,} values are not."
            )

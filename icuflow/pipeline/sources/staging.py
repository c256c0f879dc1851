"""Streams a raw table into typed Parquet, keeping only the columns and items in use."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.sources.raw_files import RawFile, open_table, reading
from icuflow.pipeline.sources.shards import write_for_sharding
from icuflow.pipeline.sources.spellings import EXPECTED, TYPES, Spellings
from icuflow.pipeline.store.step import Build, Check, Progress, Summary

_BATCH_ROWS = 500_000


@dataclass
class Tally:
    progress: Progress
    likely_rows: float
    rows: int = 0
    unparsed: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, build: Build, files: Iterable[RawFile]) -> Tally:
        return cls(build.progress, sum(file.likely_rows for file in files))

    def count(self, rows: int) -> None:
        self.rows += rows
        self.progress("reading", min(0.99, self.rows / max(1, self.likely_rows)))

    def check(self) -> Check:
        counts = ", ".join(f"{count:,} in {name}" for name, count in (+self.unparsed).items())
        detail = f"values that did not parse, now empty: {counts}" if counts else "all parsed"
        return Check("values_parse", not counts, detail)


@dataclass(frozen=True)
class Selection:
    column: str
    items: list[str]
    are_patterns: bool = False

    def apply(self, rows: pl.DataFrame, spellings: Spellings) -> pl.DataFrame:
        raw = rows[self.column]
        if spellings.kinds[self.column] == "integer":  # as published, which is twice as quick
            ids = raw.cast(pl.Int64, strict=False)
            if ids.null_count() == raw.null_count():
                wanted = pl.Series(self.items, dtype=pl.String).cast(pl.Int64, strict=False)
                return rows.with_columns(ids).filter(pl.col(self.column).is_in(wanted.implode()))
        # A batch has few distinct items, so only those are parsed and matched.
        distinct = raw.unique()
        items = spellings.parse(distinct)[0].cast(pl.String)
        if self.are_patterns:
            is_wanted = items.str.contains("|".join(f"(?:{item})" for item in self.items))
        else:
            is_wanted = items.is_in(self.items)
        # An item that does not parse stays in, to be counted like any other such value.
        wanted = distinct.filter(is_wanted.fill_null(True)).drop_nulls()
        return rows.filter(pl.col(self.column).is_in(wanted.implode()))


def stage_table(
    build: Build,
    raw: list[Path],
    columns: dict[str, str],
    item_column: str | None = None,
    items: list[str] | None = None,
    items_are_patterns: bool = False,
    optional: Iterable[str] = (),
    shard_key: str | None = None,
) -> Summary:
    selection = Selection(item_column, items or [], items_are_patterns) if item_column else None
    empty = pl.DataFrame(schema={name: TYPES[columns[name]] for name in sorted(columns)})
    files = [open_table(path, sorted(set(columns) - set(optional))) for path in raw]
    tally, absent = Tally.of(build, files), set(items or [])

    def batches() -> Iterator[pl.DataFrame]:
        for file in files:
            found = {name: kind for name, kind in columns.items() if name in file.names}
            for rows in typed_batches(file, found, tally, selection):
                if item_column and absent:
                    absent.difference_update(rows[item_column].unique().cast(pl.String))
                yield pl.concat([empty, rows], how="diagonal")

    write_for_sharding(build.out, empty, batches(), shard_key)
    facts: dict[str, int | float | str] = {"raw rows": tally.rows}
    if selection and not items_are_patterns:
        facts["items with no row"] = ", ".join(sorted(absent)) or "none"
    return Summary(facts, checks=[tally.check()])


def typed_batches(
    file: RawFile, columns: dict[str, str], tally: Tally, selection: Selection | None = None
) -> Iterator[pl.DataFrame]:
    """A value that does not parse is counted. A column of mostly such values is an error."""
    names, spellings = sorted(columns), Spellings(file, columns)
    parsed, unparsed = Counter[str](), Counter[str]()
    with reading(file.path):
        for raw in file.scan(names).collect_batches(chunk_size=_BATCH_ROWS):
            # An empty line leaves every column empty, but perhaps for blanks in the first.
            if raw.null_count().row(0).count(0) <= 1:
                raw = raw.filter(pl.any_horizontal(pl.all().cast(str).str.strip_chars() != ""))
            tally.count(raw.height)
            if selection:
                raw = selection.apply(raw, spellings)
            typed = {}
            for name in names:
                typed[name], failures = spellings.parse(raw[name].rechunk())
                unparsed[name] += failures
                parsed[name] += typed[name].count()
            yield pl.DataFrame(typed)
    tally.unparsed += unparsed
    for name, failures in unparsed.items():
        if failures > parsed[name]:
            raise UserError(
                f"{file.path}: the column {name} should hold {EXPECTED[columns[name]]}, "
                f"but {failures:,} of its {failures + parsed[name]:,} values are not."
            )

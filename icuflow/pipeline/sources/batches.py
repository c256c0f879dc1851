"""Reads an opened file as typed batches, and counts all that it meets on the way."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.small_cells import shown
from icuflow.pipeline.sources.raw_files import RawFile, reading
from icuflow.pipeline.sources.value_parsing import EXPECTED, ValueParser
from icuflow.store.step import Build, Check, Progress

_BATCH_ROWS = 500_000
_HIGHEST_ID = 1_000_000
COUNTS = dict.fromkeys(["table", "item", "detail", "concept", "fate"], pl.String) | {
    "rows": pl.Int64
}
"""The rows read, by item. Those with a `fate` go no further. Some readers know the `concept`."""


def counts_file(staged: Path) -> Path:
    return staged.with_suffix(".counts.parquet")


@dataclass
class Tally:
    progress: Progress
    likely_rows: float
    timezone: str | None = None
    rows: int = 0
    parsed: Counter[str] = field(default_factory=Counter)
    unparsed: Counter[str] = field(default_factory=Counter)
    items: Counter[tuple[str | None, ...]] = field(default_factory=Counter)
    clocks: dict[str, Path] = field(default_factory=dict)
    """Each clock that times were on, with a file that has it."""

    @classmethod
    def of(cls, build: Build, files: Iterable[RawFile], timezone: str | None = None) -> Tally:
        return cls(build.progress, sum(file.likely_rows for file in files), timezone)

    def count(self, rows: int) -> None:
        self.rows += rows
        self.progress("reading", min(0.99, self.rows / max(1, self.likely_rows)))

    def check(self) -> Check:
        counts = ", ".join(f"{shown(count)} in {name}" for name, count in (+self.unparsed).items())
        detail = f"values that did not parse, now empty: {counts}" if counts else "all parsed"
        remedy = "They are no number or time. Correct them in the file if they matter."
        return Check("values_parse", not counts, detail, remedy=remedy)

    def refuse_shifted_times(self) -> None:
        """For a format whose times have no zone. BigQuery calls them UTC, and changes no digit."""
        if path := self.clocks.get("shifted"):
            raise UserError(
                f"{path} has times with an offset from UTC, which this kind of source lacks. Set "
                'the source\'s `timezone` to the one that it was saved in, such as "Europe/Paris".'
            )

    def item_counts(self) -> pl.DataFrame:
        rows = [
            {"item": item, "detail": next(iter(rest), None), "rows": count}
            for (item, *rest), count in self.items.items()
        ]
        return pl.DataFrame(rows, COUNTS)

    def cell_counts(self, columns: Iterable[str]) -> pl.DataFrame:
        """For a table with a column for each item."""
        rows = [
            {"item": name, "fate": fate, "rows": counted[name]}
            for name in columns
            for fate, counted in ((None, self.parsed), ("not a number", self.unparsed))
        ]
        return pl.DataFrame(rows, COUNTS)

    @staticmethod
    def write_counts(staged: Path, counts: pl.DataFrame) -> None:
        counts.filter(pl.col("rows") > 0).sort(pl.all()).write_parquet(counts_file(staged))


@dataclass(frozen=True)
class Selection:
    column: str
    items: list[str]
    are_patterns: bool = False
    detail: str | None = None
    """A column that tells an item's values apart, and that the counts go by too."""
    details: Iterable[str] = ()
    with_text: Iterable[int] = ()
    """Items whose text matters even where they have a number."""
    keeps_all_rows: bool = False
    """If so, it only counts them."""
    if_empty: str | None = None
    """A column of numbers that names the item where `column` is empty."""

    def apply(self, rows: pl.DataFrame, parser: ValueParser, tally: Tally) -> pl.DataFrame:
        if self.if_empty in rows.columns:
            names, numbers = (parser.parse(rows[x])[0] for x in (self.column, self.if_empty))
            rows = rows.with_columns(names.cast(pl.String).fill_null(numbers.cast(pl.String)))
        raw = rows[self.column]
        if parser.kinds[self.column] == "integer" and not self.detail:
            parsed = raw.cast(pl.Int64, strict=False)
            ids = parsed.to_numpy()  # with NaN for any that did not parse
            if len(ids) and 0 <= ids.min() <= ids.max() <= _HIGHEST_ID:
                return rows.with_columns(parsed).filter(self._by_id(ids, tally))
        return self._by_name(rows, parser, tally)

    def _by_id(self, ids: np.ndarray, tally: Tally) -> np.ndarray:
        """Ids as published index an array, which is several times quicker than hashing them."""
        counts = np.bincount(ids)
        found = np.flatnonzero(counts)
        names = list(map(str, found.tolist()))
        tally.items.update(dict(zip(zip(names), counts[found].tolist(), strict=True)))
        is_wanted = np.zeros(len(counts), bool)
        is_wanted[found] = np.isin(names, self.items) | self.keeps_all_rows
        return is_wanted[ids]

    def _by_name(self, rows: pl.DataFrame, parser: ValueParser, tally: Tally) -> pl.DataFrame:
        """A batch has few distinct items, so only those are parsed and matched."""
        listed = {self.column: self.items} | ({self.detail: self.details} if self.detail else {})
        distinct = rows.group_by(list(listed)).len()
        items, *details = (
            _as_listed(parser.parse(distinct[key])[0].cast(pl.String), listed[key])
            for key in listed
        )
        for *item, count in zip(items, *details, distinct["len"], strict=True):
            tally.items[tuple(item)] += count
        if self.are_patterns:
            is_wanted = items.str.contains("|".join(f"(?:{item})" for item in self.items))
        else:
            is_wanted = items.is_in(self.items)
        # An item that does not parse stays in, to be counted like any other such value.
        wanted = distinct[self.column].filter(is_wanted.fill_null(True)).drop_nulls()
        if not self.keeps_all_rows:
            rows = rows.filter(pl.col(self.column).is_in(wanted.implode()))
        for key, names in zip(listed, (items, *details), strict=True):
            pairs = zip(distinct[key], names, strict=True)
            if parser.kinds[key] == "text" and (
                respelt := {a: b for a, b in pairs if b and a != b}
            ):
                rows = rows.with_columns(pl.col(key).cast(pl.String).replace(respelt))
        return rows


def _as_listed(names: pl.Series, listed: Iterable[str]) -> pl.Series:
    """In the dictionary's spelling, where they differ from it only in case or in kind of blank."""

    def loosely(name: str) -> str:
        return unicodedata.normalize("NFKC", name).lower().rstrip(".")

    known = {loosely(name): name for name in listed}
    found = [n if n is None or n in listed else known.get(loosely(n), n) for n in names]
    return pl.Series(found, dtype=pl.String)


def typed_batches(
    file: RawFile,
    columns: dict[str, str],
    tally: Tally,
    selection: Selection | None = None,
    only_without: dict[str, str] | None = None,
) -> Iterator[pl.DataFrame]:
    """Each column of `only_without` is kept only in the rows where its partner is empty."""
    content = 0
    for rows in _typed(file, columns, tally, selection, only_without or {}):
        content += _content(rows) if file.copies else 0
        yield rows
    for copy in file.copies:
        aside = Tally(tally.progress, copy.likely_rows, tally.timezone)
        has_columns = set(columns) <= set(copy.names)
        batches = _typed(copy, columns, aside, selection, only_without or {})
        if not has_columns or sum(map(_content, batches)) != content:
            raise UserError(
                f"{file.path} and {copy.path.name} are copies of one table, but differ. "
                "Move the wrong one away."
            )


def _content(rows: pl.DataFrame) -> int:
    """Adds up over batches, whatever the order of the rows."""
    return int((rows.hash_rows() // 2**32).sum())


def _typed(
    file: RawFile,
    columns: dict[str, str],
    tally: Tally,
    selection: Selection | None,
    only_without: dict[str, str],
) -> Iterator[pl.DataFrame]:
    """A value that does not parse is counted. A column of mostly such values is an error."""
    names = sorted(columns, key=lambda name: (name in only_without, name))
    parser = ValueParser(file, columns, tally.timezone)
    parsed, unparsed = Counter[str](), Counter[str]()
    with reading(file.path):
        for raw in file.batches(names, _BATCH_ROWS):
            # An empty line leaves every column empty, but perhaps for blanks in the first.
            if raw.null_count().row(0).count(0) <= 1:
                raw = raw.filter(pl.any_horizontal(pl.all().cast(str).str.strip_chars() != ""))
            tally.count(raw.height)
            if selection:
                raw = selection.apply(raw, parser, tally)
            typed: dict[str, pl.Series] = {}
            for name in names:
                column = raw[name].rechunk()
                if name in only_without:
                    is_spare = typed[only_without[name]].is_not_null()
                    if selection and selection.with_text:
                        is_spare &= ~typed[selection.column].is_in(list(selection.with_text))
                    column = column.set(is_spare, None)
                typed[name], failures = parser.parse(column)
                unparsed[name] += failures
                parsed[name] += typed[name].count()
            yield pl.DataFrame(typed)
    tally.parsed += parsed
    tally.unparsed += unparsed
    tally.clocks |= dict.fromkeys(parser.clocks, file.path)
    for name, failures in unparsed.items():
        if failures > parsed[name]:
            raise UserError(
                f"{file.path}: the column {name} should hold {EXPECTED[columns[name]]}, "
                f"but {failures:,} of its {failures + parsed[name]:,} values are not."
            )

"""Streams a raw table into typed Parquet, keeping only the columns and items in use."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.shards import write_for_sharding
from icuflow.pipeline.sources import times
from icuflow.pipeline.sources.batches import Selection, Tally, typed_batches
from icuflow.pipeline.sources.raw_files import DATABASE_BYTES_CHECKED, Opener
from icuflow.pipeline.sources.value_parsing import TYPES
from icuflow.store.step import Build, Check, Summary

_FEWEST_MIDNIGHTS = 20
_MOST_CODES_SHOWN = 10


def stage_table(
    build: Build,
    raw: list[Path],
    columns: dict[str, str],
    selection: dict[str, Any] | None = None,
    item_columns: Iterable[str] = (),
    only_counted: Iterable[str] = (),
    optional: Iterable[str] = (),
    codes: dict[str, list[str]] | None = None,
    only_without: dict[str, str] | None = None,
    shard_key: str | None = None,
    saved_as: dict[str, Any] | None = None,
    if_absent: str | None = None,
) -> Summary:
    """The settings are those of the table's layout. `raw` has its numbered parts, or its copies."""
    chosen = Selection(**selection) if selection else None
    opener = Opener(build.scratch, **saved_as or {}, bytes_checked=DATABASE_BYTES_CHECKED)
    required = sorted(set(columns) - set(optional))
    files = [opener.open(copies, required, optional) for copies in _parts(raw)]
    tally = Tally.of(build, files, opener.timezone)
    empty = pl.DataFrame(schema={name: TYPES[columns[name]] for name in sorted(columns)})
    midnights = {name: 0 for name in columns if columns[name] == "time"}

    def batches() -> Iterator[pl.DataFrame]:
        for file in files:
            found = {name: kind for name, kind in columns.items() if name in file.names}
            found |= {name: "text" for name in only_counted if name in file.names}
            for rows in typed_batches(file, found, tally, chosen, only_without):
                rows = pl.concat([empty, rows.drop(only_counted, strict=False)], how="diagonal")
                for name, known in (codes or {}).items():
                    require_known_codes(file.path, rows[name], known)
                for name in list(midnights):
                    midnights[name] += rows[name].count()
                    if rows.select(times.has_clock(pl.col(name)).any()).item():
                        del midnights[name]
                yield rows

    write_for_sharding(build.out, empty, batches(), shard_key)
    if bare := [name for name, count in midnights.items() if count >= _FEWEST_MIDNIGHTS]:
        raise UserError(
            f"{raw[0]}: the column {bare[0]} has lost its times of day, as a spreadsheet can make "
            "it do. Use the file as it was downloaded."
        )
    tally.refuse_shifted_times()
    facts: dict[str, int | float | str] = {"raw rows": tally.rows}
    if raw and (chosen or item_columns):
        counts = (
            tally.item_counts() if chosen else tally.cell_counts([*item_columns, *only_counted])
        )
        tally.write_counts(build.out, counts.with_columns(table=pl.lit(build.out.stem)))
        if chosen and not chosen.are_patterns and not chosen.keeps_all_rows:
            absent = set(chosen.items) - set(counts["item"])
            facts["items with no row"] = ", ".join(sorted(absent)) or "none"
    checks = [tally.check()]
    if if_absent:
        detail = "the file is there" if raw else "there is no such file"
        checks.append(Check("table_is_present", bool(raw), detail, remedy=if_absent))
    return Summary(facts, checks=checks)


def _parts(raw: list[Path]) -> list[list[Path]]:
    """Files whose names differ only in their ending are copies of one another."""
    parts: dict[str, list[Path]] = {}
    for path in raw:
        parts.setdefault(re.sub(r"\..*", "", path.name.lower()), []).append(path)
    return list(parts.values())


def require_known_codes(
    path: Path, column: pl.Series, known: Iterable[str], advice: str = ""
) -> None:
    found = column.drop_nulls().cast(pl.String).str.to_lowercase().unique().sort()
    if unknown := [code for code in found if code not in known]:
        # A column with many values may be the wrong one, and hold names.
        shown = (
            ", ".join(unknown) if len(found) <= _MOST_CODES_SHOWN else f"{len(unknown):,} values"
        )
        raise UserError(
            f"{path}: the column for {column.name} should hold {', '.join(known)}, "
            f"but has {shown}.{advice}"
        )

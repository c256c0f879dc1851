"""Reads the named columns of a user's own file, or of a folder with a file for each person."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.sources.batches import Tally, typed_batches
from icuflow.pipeline.sources.raw_files import Frame, Opener, RawFile

TIME_ZERO = datetime(2000, 1, 1)
_SECONDS = {"minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800, "years": 31_557_600}
_MOST_WITHOUT_ID = 0.1

Columns = dict[str, tuple[str, str]]
"""For each of our names, the file's column and its type."""


@dataclass(frozen=True)
class TableReader:
    opener: Opener
    time_unit: str | None
    fill_ids: bool

    def open(
        self,
        paths: list[Path] | Frame,
        spec: dict[str, Any],
        needed: Iterable[str],
        optional: Iterable[str],
    ) -> RawFile:
        """`spec` has the study's settings for the file."""
        opener = replace(self.opener, encoding=spec["encoding"] or self.opener.encoding)
        name_as = spec["subject_id"].lower() if spec["id_from_file_name"] else None
        required, optional = (
            [name for name in dict.fromkeys(map(str.lower, names)) if name != name_as]
            for names in (needed, optional)
        )
        if isinstance(paths, Frame):
            return opener.open([paths], required, optional)
        if "*" not in spec["file"] and not name_as:
            return opener.open(paths, required, optional)
        if len({path.name.partition(".")[0].lower() for path in paths}) < len(paths):
            raise UserError(
                f"In {paths[0].parent}, {spec['file']} matches files whose names differ only after "
                "a dot, which would be read as one person twice. Narrow it."
            )
        files = [opener.open([path], required, optional) for path in paths]
        return RawFile.stacked(files, list(dict.fromkeys([*required, *optional])), name_as)

    def read(self, file: RawFile, columns: Columns, tally: Tally) -> Iterator[pl.DataFrame]:
        as_time = "number" if self.time_unit else "moment"
        types = {
            raw.lower(): as_time if kind == "moment" else kind for raw, kind in columns.values()
        }
        last_id, total, without_id, has_runs = None, 0, 0, False
        for typed in typed_batches(file, types, tally):
            rows = typed.select(
                self._column(r.lower(), k).alias(n) for n, (r, k) in columns.items()
            )
            ids = rows["subject_id"]
            if self.fill_ids and rows.height:
                ids = pl.concat([pl.Series([last_id], dtype=pl.String), ids]).forward_fill()[1:]
                rows, last_id = rows.with_columns(subject_id=ids), ids[-1]
            total, without_id = total + len(ids), without_id + ids.null_count()
            has_runs = has_runs or (ids == ids.shift()).any()
            yield rows
        if without_id > _MOST_WITHOUT_ID * total * has_runs:
            raise UserError(
                f"{file.path}: {without_id:,} of {total:,} rows have no id. If an id stands only "
                "on a person's first row, set fill_ids = true in the source. If not, remove them."
            )

    def _column(self, raw: str, kind: str) -> pl.Expr:
        if kind in ("text", "name"):  # a spreadsheet may have written 7 as 7.0
            return pl.col(raw).cast(pl.String).str.replace(r"^(\d+)\.0+$", "$1")
        if kind == "moment" and self.time_unit:
            seconds = (pl.col(raw) * _SECONDS[self.time_unit]).round()
            plausible = pl.when(seconds.abs() < 1000 * _SECONDS["years"]).then(seconds)
            return TIME_ZERO + pl.duration(seconds=plausible.cast(pl.Int64), time_unit="us")
        return pl.col(raw)


def require_one_clock(clocks: dict[str, Path]) -> None:
    with_offset = clocks.get("shifted") or clocks.get("UTC")
    if with_offset and "plain" in clocks:
        raise UserError(
            f"Times in {with_offset.name} have an offset from UTC, but times or dates in "
            f"{clocks['plain'].name} have none, so they cannot be compared. Name the zone of those "
            'with none in the source, as in timezone = "Europe/Paris".'
        )

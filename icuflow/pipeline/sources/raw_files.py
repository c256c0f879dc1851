"""Opens a CSV, Parquet or Excel file as a stream of named columns, or says why it cannot."""

import codecs
import csv
import io
import math
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
from fastexcel import FastExcelError
from isal import igzip, isal_zlib

from icuflow.errors import UserError
from icuflow.pipeline.sources import csv_rows
from icuflow.pipeline.sources.column_names import refuse_look_alikes, require_columns

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
_HEAD_BYTES = 1 << 18
_LARGEST_WORKBOOK_MB = 200
# Checking all of a database's 40 GB file would take a quarter as long as reading it.
DATABASE_BYTES_CHECKED = 1 << 28


@dataclass(frozen=True)
class RawFile:
    path: Path
    names: list[str]
    """In lower case."""
    separator: str
    likely_rows: float
    _rows: pl.LazyFrame | pl.DataFrame
    copies: tuple[RawFile, ...] = ()
    """The same table under other endings, which must hold the same rows."""

    def scan(self, columns: list[str]) -> pl.LazyFrame:
        return self._rows.lazy().select(self._named(columns))

    def batches(self, columns: list[str], size: int) -> Iterable[pl.DataFrame]:
        if isinstance(self._rows, pl.DataFrame):
            return self._rows.select(self._named(columns)).iter_slices(size)
        return self.scan(columns).collect_batches(chunk_size=size)

    def _named(self, columns: list[str]) -> list[pl.Expr]:
        return [pl.nth(self.names.index(name)).alias(name) for name in columns]

    @classmethod
    def stacked(cls, files: list[RawFile], columns: list[str], name_as: str | None) -> RawFile:
        """One table of many files, in which each file's name may become a column."""
        parts = [file.scan([c for c in columns if c in file.names]) for file in files]
        if name_as:
            names = (pl.lit(file.path.name.partition(".")[0]).alias(name_as) for file in files)
            parts = list(map(pl.LazyFrame.with_columns, parts, names, strict=True))
        rows, first = pl.concat(parts, how="diagonal_relaxed"), files[0]
        total = sum(file.likely_rows for file in files)
        return cls(first.path.parent, rows.collect_schema().names(), first.separator, total, rows)


@dataclass(frozen=True)
class Frame:
    """A table in memory, in the place of a file."""

    name: str
    rows: pl.DataFrame


@dataclass(frozen=True)
class Opener:
    """Opens a source's files, by its settings for how they were saved."""

    scratch: Path
    encoding: str = "utf-8"
    timezone: str | None = None
    ignore_columns: Iterable[str] = ()
    bytes_checked: float = math.inf

    def open(
        self, copies: Sequence[Path | Frame], required: list[str], optional: Iterable[str] = ()
    ) -> RawFile:
        """CSV columns come as text: a guessed type rounds late decimals and strips zeros."""
        file, *others = (self._open(path, required) for path in copies)
        ignored = {name.lower() for name in self.ignore_columns} - set(required)
        names = ["" if name in ignored else name for name in file.names]
        absent = [name for name in optional if name not in names]
        refuse_look_alikes(file.path, set(names) - {*required, *optional}, absent)
        require_columns(file.path, names, [name for name in optional if name in names])
        return replace(file, names=names, copies=tuple(others))

    def ignoring(self, columns: Iterable[str]) -> Opener:
        return replace(self, ignore_columns=[*self.ignore_columns, *columns])

    def _open(self, path: Path | Frame, required: list[str]) -> RawFile:
        if isinstance(path, Frame):
            require_columns(Path(path.name), names := _plain(path.rows.columns), required)
            return RawFile(Path(path.name), names, ",", path.rows.height, path.rows)
        require_no_web_page(path)
        with reading(path):
            if path.suffix.lower() == ".parquet":
                rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
                names = _plain(rows.collect_schema().names())
                require_columns(path, names, required)
                return RawFile(path, names, ",", rows.select(pl.len()).collect().item(), rows)
            is_workbook = path.suffix.lower() == ".xlsx"
            source = _sheet_as_csv(path, required) if is_workbook else self._in_utf8(path)
            return _open_csv(path, source, required, self.bytes_checked)

    def _in_utf8(self, path: Path) -> Path:
        """Polars reads no other encoding as a stream."""
        if codecs.lookup(self.encoding).name.startswith("utf-8"):
            return path
        recoded = self.scratch / f"{uuid.uuid4().hex}.csv"
        with path.open("rb") as stored, recoded.open("w", encoding="utf-8", newline="") as out:
            shutil.copyfileobj(io.TextIOWrapper(_unpacked(stored), self.encoding, newline=""), out)
        return recoded


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error. The libraries' own messages are withheld: they quote rows."""
    try:
        yield
    except (OSError, EOFError, isal_zlib.error, FastExcelError) as error:  # type: ignore[misc]
        if isinstance(error, OSError) and (error.errno or "os error" in str(error)):
            raise
        raise UserError(f"{path} is cut off or damaged. Download it again.") from None
    except (pl.exceptions.ComputeError, csv.Error, UnicodeError) as error:
        if "os error" in str(error):
            raise
        if isinstance(error, UnicodeError) or "utf-8" in str(error).lower():
            raise UserError(
                f"{path} is not in the source's `encoding`, which is UTF-8 by default. For Excel's "
                'CSV on Windows, set encoding = "cp1252". For its Unicode text, set "utf-16".'
            ) from None
        is_csv = path.suffix.lower() != ".parquet"
        hint = " A row may have an unclosed quote or too many fields." if is_csv else ""
        raise UserError(f"{path} is cut off or damaged.{hint}") from None


def require_no_web_page(path: Path) -> None:
    with path.open("rb") as file:
        if re.match(rb"(?i)\W*<(!doctype html|html)", file.read(100)):
            raise UserError(
                f"{path} is a web page, probably a login page. Log in, and download it again."
            )


def _plain(names: list[str]) -> list[str]:
    return [name.strip().lower() for name in names]


def _unpacked(stored: Any) -> Any:
    """By content, since a browser may unpack a download and keep its name."""
    is_packed = stored.read(2) == b"\x1f\x8b"
    stored.seek(0)
    return igzip.open(stored) if is_packed else stored


def _sheet_as_csv(path: Path, required: list[str]) -> bytes:
    """The one sheet that has the columns, or else the first."""
    if path.stat().st_size > _LARGEST_WORKBOOK_MB * 1e6:
        raise UserError(f"{path} is over the limit of {_LARGEST_WORKBOOK_MB} MB. Save it as CSV.")
    sheets = pl.read_excel(
        path.read_bytes(), sheet_id=0, has_header=False, infer_schema_length=0, raise_if_empty=False
    )
    texts = {name: rows.write_csv(include_header=False) for name, rows in sheets.items()}
    found = [n for n in texts if set(required) <= set(_header(texts[n], "\n", required)[2])]
    if len(found) > 1:
        raise UserError(f"{path}: the sheets {found[0]} and {found[1]} both fit. Keep one of them.")
    return texts[(found or list(texts))[0]].encode()


def _open_csv(path: Path, source: Path | bytes, required: list[str], checked: float) -> RawFile:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as stored:
        size = source.stat().st_size if isinstance(source, Path) else len(source)
        file = _unpacked(stored)
        head = codecs.getincrementaldecoder("utf-8-sig")().decode(file.read(_HEAD_BYTES))
        line_end = "\r" if "\r" in head and "\n" not in head else "\n"
        line, separator, names = _header(head, line_end, required)
        require_columns(path, names, required)
        file.seek(0)
        rows_checked = csv_rows.check_rows(path, file, separator, line_end, checked)
        likely_rows = rows_checked * size / stored.tell()
        if file is stored:  # a packed file shows a cut by itself
            stored.seek(max(0, size - csv_rows.LONGEST_ROW_BYTES))
            last_line = stored.read().rpartition(line_end.encode())[2].decode(errors="replace")
            csv_rows.require_whole_row(path, last_line, separator, len(names))
    rows = pl.scan_csv(
        source,
        separator=separator,
        eol_char=line_end,
        skip_lines=line,
        infer_schema=False,
        glob=False,
    )
    return RawFile(path, names, separator, likely_rows, rows)


def _header(head: str, line_end: str, required: list[str]) -> tuple[int, str, list[str]]:
    """The line and separator that give the most required columns, past any title."""
    lines = head[:_HEAD_BYTES].replace("\0", "?").split(line_end, _TITLE_ROWS)[:_TITLE_ROWS]
    candidates = [
        (number, separator, _plain(fields))
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
        for fields in csv.reader(
            line[: csv.field_size_limit()].splitlines()[:1], delimiter=separator
        )
    ]
    # With none required, as where a file's name is its id, the widest line is the header.
    return max(
        candidates,
        key=lambda found: len({*required} & {*found[2]}) if required else len(found[2]),
        default=(0, ",", []),
    )

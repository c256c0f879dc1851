"""Opens a CSV, Parquet or Excel file as a stream of named columns, or says why it cannot."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import polars as pl
from fastexcel import FastExcelError
from isal import igzip, isal_zlib

from icuflow.errors import UserError
from icuflow.pipeline.sources.locate import NOT_MIMIC_IV

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
_HEAD_BYTES = 1 << 18
_LONGEST_ROW_BYTES = 1 << 20
# Checking all of a 40 GB file would take a quarter as long as reading it.
_CHECKED_BYTES = 1 << 28
_LARGEST_WORKBOOK_MB = 200


@dataclass(frozen=True)
class RawFile:
    path: Path
    names: list[str]
    """In lower case."""
    separator: str
    likely_rows: float
    _rows: pl.LazyFrame

    def scan(self, columns: list[str]) -> pl.LazyFrame:
        return self._rows.select(pl.nth(self.names.index(name)).alias(name) for name in columns)

    def distinct(self, column: str) -> list[str]:
        with reading(self.path):
            values = self.scan([column]).drop_nulls().unique().collect()
        return values.to_series().cast(pl.String).to_list()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error. The libraries' own messages are withheld: they quote rows."""
    try:
        yield
    except (OSError, EOFError, isal_zlib.error, FastExcelError) as error:  # type: ignore[misc]
        if isinstance(error, OSError) and (error.errno or "os error" in str(error)):
            raise
        raise UserError(f"{path} is cut off or damaged. Download it again.") from None
    except (pl.exceptions.ComputeError, csv.Error) as error:
        if "os error" in str(error):
            raise
        if "utf-8" in str(error).lower():
            raise UserError(f"{path} is not in UTF-8. Save it so, or unpack it.") from None
        is_csv = path.suffix.lower() != ".parquet"
        hint = " A row may have an unclosed quote or too many fields." if is_csv else ""
        raise UserError(f"{path} is cut off or damaged.{hint}") from None


def require_no_web_page(path: Path) -> None:
    with path.open("rb") as file:
        if re.match(rb"(?i)\W*<(!doctype html|html)", file.read(100)):
            raise UserError(
                f"{path} is a web page, probably a login page. Log in, and download it again."
            )


def open_table(path: Path, required: list[str]) -> RawFile:
    """CSV columns come as text: a guessed type rounds late decimals and strips codes of zeros."""
    require_no_web_page(path)
    with reading(path):
        if path.suffix.lower() == ".parquet":
            rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            names = _plain(rows.collect_schema().names())
            _require_columns(path, names, required)
            return RawFile(path, names, ",", rows.select(pl.len()).collect().item(), rows)
        is_workbook = path.suffix.lower() == ".xlsx"
        return _open_csv(path, _sheet_as_csv(path, required) if is_workbook else path, required)


def _plain(names: list[str]) -> list[str]:
    return [name.strip().lower() for name in names]


def _require_columns(path: Path, names: list[str], required: list[str]) -> None:
    missing = [name for name in required if name not in names]
    if missing and {"row_id", "subject_id"} <= set(names):
        raise UserError(f"{path} has no column {missing[0]}. {NOT_MIMIC_IV}")
    if missing == required:
        raise UserError(f"{path} has no header, in UTF-8, with the columns {', '.join(required)}.")
    if missing:
        raise UserError(f"{path} has no column {', '.join(missing)}.")
    if repeated := [name for name in required if names.count(name) > 1]:
        raise UserError(f"{path} has more than one column {repeated[0]}.")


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


def _open_csv(path: Path, source: Path | bytes, required: list[str]) -> RawFile:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as stored:
        # A browser may unpack a download and keep its name.
        is_packed, size = stored.read(2) == b"\x1f\x8b", stored.seek(0, io.SEEK_END)
        stored.seek(0)
        file: Any = igzip.open(stored) if is_packed else stored
        head = file.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
        line_end = "\r" if "\r" in head and "\n" not in head else "\n"
        line, separator, names = _header(head, line_end, required)
        _require_columns(path, names, required)
        file.seek(0)
        likely_rows = _count_short_rows(path, file, line_end.encode()) * size / stored.tell()
        if not is_packed:  # which shows a cut by itself
            stored.seek(max(0, size - _LONGEST_ROW_BYTES))
            last_line = stored.read().rpartition(line_end.encode())[2].decode(errors="replace")
            _require_whole_row(path, last_line, separator, len(names))
    rows = pl.scan_csv(
        source,
        separator=separator,
        eol_char=line_end,
        skip_lines=line,
        infer_schema=False,
        # Spreadsheets write other encodings, but never pack. Strict reading is a third faster.
        encoding="utf8" if is_packed else "utf8-lossy",
        glob=False,
    )
    return RawFile(path, names, separator, likely_rows, rows)


def _header(head: str, line_end: str, required: list[str]) -> tuple[int, str, list[str]]:
    """The line and separator that give the most required columns, past any title."""
    lines = head[:_HEAD_BYTES].replace("\0", "?").split(line_end)[:_TITLE_ROWS]
    candidates = [
        (number, separator, _plain(fields))
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
        for fields in csv.reader(
            line[: csv.field_size_limit()].splitlines()[:1], delimiter=separator
        )
    ]
    return max(candidates, key=lambda found: len({*required} & {*found[2]}), default=(0, ",", []))


def _count_short_rows(path: Path, file: IO[bytes], line_end: bytes) -> float:
    """About how many are in the checked part. The parser would hold an endless one in memory."""
    is_in_quotes, rows_per_byte = False, 0.0
    while file.tell() < _CHECKED_BYTES and (block := file.read(_LONGEST_ROW_BYTES)):
        has_no_end = line_end not in block or (is_in_quotes and b'"' not in block)
        if has_no_end and len(block) == _LONGEST_ROW_BYTES:
            raise UserError(f"{path} has a row over the limit of 1 MB, or an unclosed quote.")
        is_in_quotes ^= block.count(b'"') % 2 == 1
        rows_per_byte = rows_per_byte or block.count(line_end) / len(block)
    return rows_per_byte * file.tell()


def _require_whole_row(path: Path, line: str, separator: str, columns: int) -> None:
    for fields in csv.reader(io.StringIO(line.strip(" \r\x1a")), delimiter=separator):
        if len(fields) < columns or line.count('"') % 2:
            raise UserError(f"{path} is cut off: it ends in the middle of a row.")

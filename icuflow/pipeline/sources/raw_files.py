"""Opens a CSV or Parquet file as a stream of text columns, and turns text into typed values."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from icuflow.errors import UserError

_SEPARATORS = ",;\t|"
_HEAD_AND_TAIL_BYTES = 1 << 16
_TITLE_ROWS = 20
# How R, Postgres and pandas write an empty value.
_EMPTY = ["", "NA", "NULL", "\\N", "NaN", "nan", "NaT"]
_TIME_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")
EXPECTED = {
    "integer": "whole numbers",
    "number": "numbers",
    "time": "times that start with the year, like 2150-01-31 14:05:00 (numbers need a time_unit)",
}


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error. The libraries' own messages are withheld: they quote rows."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        if isinstance(error, OSError) and (error.errno or "os error" in str(error)):
            raise
        raise UserError(f"{path} is cut off or damaged. Download it again.") from None
    except (pl.exceptions.ComputeError, csv.Error) as error:
        if "os error" in str(error):
            raise
        hint = "" if _is_parquet(path) else " A row may have an unclosed quote or too many fields."
        raise UserError(f"{path} is cut off or damaged.{hint}") from None


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def find_header(path: Path, required: list[str]) -> Header:
    """The line and separator that give the required columns, past any title."""
    if _is_parquet(path):
        columns = pl.scan_parquet(path, glob=False).collect_schema().names()
        candidates = [Header(0, ",", [name.strip().lower() for name in columns])]
    else:
        candidates = _possible_headers(path)
    header = max(candidates, key=lambda h: len(set(required) & set(h.names)), default=None)
    missing = [name for name in required if not header or name not in header.names]
    if header is None or missing == required:
        raise UserError(f"{path} has no header, in UTF-8, with the columns {', '.join(required)}.")
    if missing:
        raise UserError(f"{path} has no column {', '.join(missing)}.")
    if repeated := [name for name in required if header.names.count(name) > 1]:
        raise UserError(f"{path} has more than one column {repeated[0]}.")
    if path.suffix.lower() not in (".gz", ".parquet"):  # those show a cut by themselves
        _require_whole_last_row(path, header)
    return header


def _possible_headers(path: Path) -> list[Header]:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        head = file.read(_HEAD_AND_TAIL_BYTES).decode("utf-8-sig", errors="replace")
    if "\r" in head and "\n" not in head:
        raise UserError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
    return [
        Header(number, separator, [name.strip().lower() for name in fields])
        for number, line in enumerate(head.replace("\0", "?").split("\n")[:_TITLE_ROWS])
        for separator in _SEPARATORS
        for fields in csv.reader(line.splitlines()[:1], delimiter=separator)
    ]


def _require_whole_last_row(path: Path, header: Header) -> None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _HEAD_AND_TAIL_BYTES))
        last_line = file.read().rpartition(b"\n")[2].decode(errors="replace")
    for fields in csv.reader(io.StringIO(last_line.strip(" \r")), delimiter=header.separator):
        if len(fields) < len(header.names) or last_line.count('"') % 2:
            raise UserError(f"{path} is cut off: it ends in the middle of a row.")


def scan_text(path: Path, header: Header, columns: list[str]) -> pl.LazyFrame:
    """Types are never guessed: a guess rounds late decimals and strips the zeros from codes."""
    chosen = [pl.nth(header.names.index(name)).cast(pl.String).alias(name) for name in columns]
    if _is_parquet(path):
        return pl.scan_parquet(path, glob=False, hive_partitioning=False).select(chosen)
    return pl.scan_csv(
        path,
        separator=header.separator,
        skip_lines=header.line,
        infer_schema=False,
        encoding="utf8-lossy",
        glob=False,
    ).select(chosen)


def cleaned(name: str) -> pl.Expr:
    text = pl.col(name).str.strip_chars()
    return pl.when(~text.is_in(_EMPTY)).then(text).alias(name)


def parse(text: pl.Series, kind: str, separator: str) -> tuple[pl.Series, int]:
    """The typed values, and how many were neither empty nor of that type."""
    frame, column = text.to_frame(), pl.col(text.name)
    if kind == "text":
        return frame.select(cleaned(text.name)).to_series(), 0
    values = frame.select(_as_published(column, kind)).to_series()
    if values.null_count() == text.null_count():
        return values, 0
    frame = frame.select(cleaned(text.name))
    values = frame.select(_as_exported(column, kind, separator)).to_series()
    return values, values.null_count() - frame.to_series().null_count()


def _as_published(text: pl.Expr, kind: str) -> pl.Expr:
    if kind == "time":
        return text.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    if kind == "integer":
        return text.cast(pl.Int64, strict=False)
    number = text.cast(pl.Float64, strict=False)
    return pl.when(number.is_finite()).then(number)


def _as_exported(text: pl.Expr, kind: str, separator: str) -> pl.Expr:
    """The slower spellings that other programs write. A day or month in front is ambiguous."""
    text = text.str.normalize("NFKC")
    if kind == "time":
        iso = text.str.replace(r"(Z| UTC|\+00(:?00)?)$", "").str.replace("T", " ")
        iso = pl.when(iso.str.contains(r"^\d{4}\D")).then(iso.str.replace_all("/", "-"))
        return pl.coalesce(
            iso.str.to_datetime(spelling, time_unit="us", strict=False)
            for spelling in _TIME_FORMATS
        )
    number = _as_published(_plain_digits(text, separator), "number")
    if kind == "number":
        return number
    return pl.when(number == number.round()).then(number).cast(pl.Int64, strict=False)


def _plain_digits(text: pl.Expr, separator: str) -> pl.Expr:
    """Without the marks between thousands, and with a point for the decimals."""

    def ungrouped(mark: str, pattern: str, column: pl.Expr) -> pl.Expr:
        is_grouped = column.str.contains(rf"^-?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+{pattern}$")
        return (
            pl.when(is_grouped)
            .then(column.str.replace_all(mark, "", literal=True))
            .otherwise(column)
        )

    # "1,250" with no decimals could be either, and stays as it is.
    text = ungrouped(",", r"\.\d+", ungrouped(" ", r"([.,]\d+)?", text))
    if separator != ";":
        return text
    # Semicolons separate the fields where the comma is the decimal mark.
    has_decimal_commas = text.str.contains(",").any()
    european = ungrouped(".", r"(,\d+)?", text).str.replace(",", ".")
    return pl.when(has_decimal_commas).then(european).otherwise(text)

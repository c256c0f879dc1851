"""Turns text into typed values, in the spellings that other programs write.

What one value leaves open, such as 01/02/2150 or 1,250, the file's other values must settle.
"""

from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.sources import times
from icuflow.pipeline.sources.raw_files import RawFile

TYPES = {
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "time": pl.Datetime("us"),
    "date": pl.Datetime("us"),  # a time that may lack its clock
    "moment": pl.Datetime("us"),  # the same, with a bare date as its day's end
    "text": pl.String(),
    "name": pl.String(),  # text in which NA is a word
}
_TIMES = ("time", "date", "moment")
EXPECTED = {"integer": "whole numbers", "number": "numbers"} | dict.fromkeys(
    _TIMES, "times with a four-digit year, like 2150-01-31 14:05:00 (numbers need a time_unit)"
)
# How R, Postgres, pandas and Excel write an empty value.
_EMPTY = ["", "NA", "N/A", "#N/A", "<NA>", "NULL", "null", "\\N", "NaN", "nan", "NaT"]
_ROWS_OF_EVIDENCE = 1_000_000
BOUND = r"(?i)^(?:[<>]=?|[≤≥]|less than|greater than)\s*"
"""What comes before a result past an assay's limit. The limit is taken as the value."""


def _grouped(mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"


@dataclass(frozen=True)
class ValueParser:
    file: RawFile
    kinds: dict[str, str]
    """By column."""
    timezone: str | None = None
    clocks: set[str] = field(default_factory=set)
    """Those that the times so far were on, if no timezone has put them on one."""

    def parse(self, raw: pl.Series) -> tuple[pl.Series, int]:
        """The typed values, and how many were neither empty nor of their column's type."""
        kind, column = self.kinds[raw.name], pl.col(raw.name)
        if raw.dtype == TYPES["integer"] == TYPES[kind]:
            return raw, 0
        if raw.dtype == TYPES["number"] == TYPES[kind] and raw.is_finite().all():
            return raw, 0
        if kind in _TIMES and raw.dtype == TYPES[kind] and raw.count() and not self.timezone:
            self.clocks.add("plain")
            return raw, 0
        if kind in _TIMES and raw.dtype.is_temporal():
            return self._times(times.parts_of_typed(raw), kind).alias(raw.name), 0
        text, is_text = raw.cast(pl.String), TYPES[kind] == pl.String
        might_group = kind == "number" and self.file.separator != "," and self._marks == {","}
        if not is_text and not might_group:
            values = text.to_frame().select(_as_published(column, kind)).to_series()
            if values.null_count() == text.null_count():
                if kind in _TIMES and values.count() and not self.timezone:
                    self.clocks.add("plain")
                return values, 0
        text = text.str.strip_chars()
        text = text.set(text.is_in([""] if kind == "name" else _EMPTY).fill_null(False), None)
        if is_text:
            return text, 0
        text = text.str.normalize("NFKC")
        if kind in _TIMES:
            order = self._day_and_month if text.str.contains(times.YEAR_LAST).any() else None
            values = self._times(times.parts_of_text(text, order), kind)
        else:
            values = self._numbers(text.str.replace(BOUND, "") if kind == "number" else text, kind)
        return values.alias(raw.name), values.null_count() - text.null_count()

    def _times(self, parts: pl.DataFrame, kind: str) -> pl.Series:
        if not self.timezone:
            self.clocks.update(times.clocks_of(parts))
        return times.on_one_clock(parts, self.timezone, marks_dates=kind == "moment")

    def _evidence(self, *kinds: str) -> pl.Series:
        columns = [name for name in self.kinds if self.kinds[name] in kinds]
        rows = self.file.scan(columns).head(_ROWS_OF_EVIDENCE).cast(pl.String).collect()
        return pl.concat(rows.get_columns()).unique().str.strip_chars().str.replace(BOUND, "")

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the file shows. Semicolons leave the comma free to be one."""
        text = self._evidence("number") if "number" in self.kinds.values() else pl.Series([""])
        return {
            mark
            for mark in ".,"
            for could_group in [text.str.contains(f"{_grouped(mark)}$")]
            if (
                text.str.contains(rf"^\W?[\d.,\s]*[{mark}]\d+[-)]?$")
                & (~could_group | (mark + self.file.separator == ",;"))
            ).any()
        }

    def _numbers(self, text: pl.Series, kind: str) -> pl.Series:
        signed = text.str.replace(r"^(?:\((.+)\)|(.+)-|\x{2212}(.+))$", "-${1}${2}${3}")
        text = _ungrouped(signed, " '")
        if self._marks == {","}:
            text = _ungrouped(text, ".").str.replace(",", ".")
        elif self._marks == {"."} or kind == "integer":
            text = _ungrouped(text, ",")
        elif text.str.contains(f"{_grouped(',')}$").any():
            raise UserError(
                f"{self.file.path}: in the column {text.name}, a comma as in 1,250 could mark "
                "thousands or decimals. Save the numbers with a decimal point alone."
            )
        number = _as_published(pl.lit(text), "number")
        if kind == "integer":
            if (text.str.contains(f"{_grouped('.')}$") & ~text.str.ends_with(".000")).any():
                raise UserError(
                    f"{self.file.path}: the column {text.name} should hold whole numbers, but has "
                    "some like 1.250. Save it with no mark between thousands."
                )
            number = pl.when(number == number.round()).then(number).cast(pl.Int64, strict=False)
        return pl.select(number).to_series()

    @cached_property
    def _day_and_month(self) -> str:
        dates = self._evidence(*_TIMES)
        dates = dates.filter(dates.str.contains(times.YEAR_LAST))
        first, second = (dates.str.extract(rf"^{p}(\d+)").cast(int) for p in ("", r"\d+\D"))
        is_day_first = (first > 12).any() or dates.str.contains(r"^\d+\.").any()
        if is_day_first == (second > 12).any() and (first != second).any():
            raise UserError(
                f"{self.file.path}: in dates such as 01/02/2150, either the day or the month "
                "could come first. Save the dates with the year first, as 2150-02-01."
            )
        return "%d %m %Y" if is_day_first else "%m %d %Y"


def _as_published(text: pl.Expr, kind: str) -> pl.Expr:
    if kind in _TIMES:
        time = text.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
        return pl.when(text.str.len_bytes() == len("2150-01-31 14:05:00")).then(time)
    values = text.cast(TYPES[kind], strict=False)
    return values if kind == "integer" else pl.when(values.is_finite()).then(values)


def _ungrouped(text: pl.Series, marks: str) -> pl.Series:
    is_grouped = text.str.contains(rf"{_grouped(marks)}(?:[^\d{marks}]\d+)?$").fill_null(False)
    return text.str.replace_all(f"[{marks}]", "").zip_with(is_grouped, text)

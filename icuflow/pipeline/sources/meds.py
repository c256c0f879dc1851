"""Reads a MEDS dataset. Only codes with a known meaning are read, so no other can leak."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.concepts.dictionary import MEDS_MARKS
from icuflow.pipeline.concepts.units import AS_DEFINED, plain_unit
from icuflow.pipeline.shards import write_for_sharding
from icuflow.pipeline.sources import times
from icuflow.pipeline.sources.batches import COUNTS, Selection, Tally, typed_batches
from icuflow.pipeline.sources.raw_files import Opener, RawFile, reading
from icuflow.pipeline.sources.value_parsing import BOUND, TYPES
from icuflow.store.step import Build, Check, Summary

Meaning = dict[str, Any]
Codes = dict[str, list[Meaning]]
"""By code: each `concept` or role that it gives, with the keys of `_MEANING` that it needs."""

_ROLES = set(MEDS_MARKS.values())
_EXPORTED = "CONCEPT//"
_STANDARD = {"subject_id": "integer", "time": "date", "code": "text"}
_MEANING = {
    **dict.fromkeys(["code", "concept", "convert", "stated_unit"], pl.String),
    **dict.fromkeys(["flag_text", "yes", "no"], pl.String),
    **dict.fromkeys(["scale", "delay_hours", "lasts_hours"], pl.Float64),
    **dict.fromkeys(["arterial_only", "is_specimen", "is_stop"], pl.Boolean),
}
_IS_WORDED = pl.coalesce("yes", "no").is_not_null()
_EXPORT_COLUMNS = {"stay_id": "integer", "exact_value": "number"} | dict.fromkeys(
    ["measured_at", "known_at", "replaced_at"], "time"
)


def _meanings(code: str, codes: Codes) -> list[Meaning]:
    """Those of the longest listed code that this one starts with, up to a `//`."""
    parts = code.split("//")
    for length in range(len(parts), 0, -1):
        if meanings := codes.get("//".join(parts[:length])):
            return meanings
    return [{"concept": code.removeprefix(_EXPORTED)}] if code.startswith(_EXPORTED) else []


def _meant_rows(
    files: list[RawFile],
    columns: dict[str, str],
    meanings_of: Callable[[str], list[Meaning]],
    tally: Tally,
) -> Iterator[pl.DataFrame]:
    """A row for each meaning of each code. A column that a file lacks is empty."""
    for file in files:
        with reading(file.path):
            codes = file.scan(["code"]).drop_nulls().unique().cast(pl.String).collect()["code"]
        meanings = [{"scale": 1.0} | m | {"code": c} for c in codes for m in meanings_of(c)]
        table = pl.DataFrame(meanings, _MEANING)
        present = {name: kind for name, kind in columns.items() if name in file.names}
        lacking = [pl.lit(None, TYPES[columns[n]]).alias(n) for n in columns if n not in present]
        for rows in typed_batches(file, present, tally, Selection("code", table["code"].to_list())):
            yield rows.with_columns(lacking).join(table, on="code", maintain_order="left")
    tally.refuse_shifted_times()


def stage_marks(
    build: Build, raw: list[Path], splits: list[Path], codes: Codes, saved_as: dict[str, Any]
) -> Summary:
    """Births, deaths, sexes, admissions and discharges, and the dataset's own splits."""
    opener = Opener(build.scratch, **saved_as)
    files = [opener.open([path], list(_STANDARD)) for path in raw]
    columns = _STANDARD | {"icustay_id": "integer", "stay_id": "integer"}
    tally = Tally.of(build, files, opener.timezone)
    types = dict.fromkeys(["role", "code", "split"], "text") | columns
    del types["icustay_id"]

    def roles(code: str) -> list[Meaning]:
        return [meaning for meaning in _meanings(code, codes) if meaning["concept"] in _ROLES]

    parts = [pl.DataFrame(schema={name: TYPES[kind] for name, kind in types.items()})]
    for rows in _meant_rows(files, columns, roles, tally):
        stay_id = pl.coalesce("icustay_id", "stay_id")
        parts.append(rows.select("subject_id", "time", "code", stay_id=stay_id, role="concept"))
    for path in splits:
        file = opener.open([path], ["subject_id", "split"])
        parts += typed_batches(file, {"subject_id": "integer", "split": "text"}, tally)
    pl.concat(parts, how="diagonal").drop_nulls("subject_id").write_parquet(build.out)
    return Summary({"raw rows": tally.rows}, checks=[tally.check()])


def stage_coded_events(
    build: Build,
    raw: list[Path],
    superseded: list[Path],
    codes: Codes,
    mapped: list[str],
    units: dict[str, list[str]],
    unit_column: str | None,
    stop_column: str | None,
    is_exported: bool,
    saved_as: dict[str, Any],
) -> Summary:
    """`mapped` are the concepts that the study gave a code, and `units` those of each concept."""
    opener, unit = Opener(build.scratch, **saved_as), (unit_column or "unit").lower()
    stop = {stop_column.lower(): "time"} if stop_column else {}
    required = [*_STANDARD, "numeric_value", *[unit] * bool(unit_column), *stop]
    files = [opener.open([path], required, [unit]) for path in [*raw, *superseded]]
    tally = Tally.of(build, files, opener.timezone)
    columns = _STANDARD | {"numeric_value": "number", "text_value": "text", unit: "text"} | stop
    if is_exported:
        ids_are_text = files[0].scan(["source_subject_id"]).collect_schema().dtypes() == [pl.String]
        columns |= _EXPORT_COLUMNS | {"source_subject_id": "text" if ids_are_text else "integer"}

    def measurements(code: str) -> list[Meaning]:
        meanings = [
            meaning for meaning in _meanings(code, codes) if meaning["concept"] not in _ROLES
        ]
        return [m | {"stated_unit": _unit_of(code, m, units, is_exported)} for m in meanings]

    def as_events(rows: pl.DataFrame) -> pl.DataFrame:
        values = _restored() if is_exported else _standard()
        return rows.select(
            *("concept", "scale", "convert", "arterial_only"),
            origin=pl.lit("data"),
            meds_id="subject_id",
            item="code",
            unit=pl.coalesce("stated_unit", unit),
            is_venous=pl.when("is_specimen").then(pl.col("text_value").str.contains("(?i)ven|mix")),
            has_clock=times.has_clock(pl.col("time")) | is_exported,
            is_span=pl.lit(bool(stop)) & pl.col("lasts_hours").is_null(),
            ends_at=pl.coalesce(_later("lasts_hours"), *stop),
            says_neither=_IS_WORDED & values["value"].is_null(),
            **values,
        )

    empty = pl.DataFrame(schema={name: TYPES[kind] for name, kind in columns.items()} | _MEANING)
    batches = map(as_events, _meant_rows(files, columns, measurements, tally))
    write_for_sharding(build.out, as_events(empty), batches, "meds_id")
    counts = _counts(tally.items, codes)
    Tally.write_counts(build.out, counts)
    if not (found := set(counts["concept"].drop_nulls())):
        raise UserError(
            f"No code in {raw[0].parent} names a concept. Map some in the source's `codes`."
        )
    absent = ", ".join(sorted(set(mapped) - found - _ROLES))
    detail = f"no code for: {absent}" if absent else "every mapped concept has rows"
    remedy = "Compare the source's `codes` with the dataset's. A key ends where a // does."
    check = Check("codes_have_rows", not absent, detail, remedy=remedy)
    return Summary({"raw rows": tally.rows}, checks=[tally.check(), check])


def _unit_of(code: str, meaning: Meaning, units: dict[str, list[str]], is_exported: bool) -> Any:
    """As the study states it, or else as the code's last part does."""
    if (
        is_exported
        or meaning.get("is_stop")
        or meaning.get("convert")
        or meaning.get("scale", 1) != 1
    ):
        return AS_DEFINED
    last = code.rpartition("//")[2]
    is_unit = plain_unit(last) in map(plain_unit, units.get(meaning["concept"], ()))
    return meaning.get("unit") or (last if is_unit else meaning.get("usual_unit"))


def _later(hours: str) -> pl.Expr:
    seconds = (pl.col(hours) * 3600).cast(pl.Int64)
    return pl.col("time") + pl.duration(seconds=seconds, time_unit="us")


def _standard() -> dict[str, pl.Expr]:
    text = pl.col("text_value")
    bound = text.str.extract(rf"{BOUND}(\d*\.?\d+)$").cast(pl.Float64)
    flag = (text == pl.col("flag_text")).cast(pl.Float64)
    is_yes, is_no = (text.str.contains(pl.col(word)) for word in ("yes", "no"))
    worded = pl.when(is_yes).then(1).when(is_no).then(0)
    return {
        "subject_id": pl.col("subject_id"),
        "stay_id": pl.lit(None, pl.Int64),
        "time": pl.col("time"),
        "known_at": pl.coalesce(_later("delay_hours"), "time"),
        "replaced_at": pl.lit(None, TYPES["time"]),
        "value": pl.when("is_stop")
        .then(0)
        .when(_IS_WORDED)
        .then(worded.when(pl.col("yes").is_null(), text.is_not_null()).then(1))
        .when(pl.col("flag_text").is_null())
        .then(pl.coalesce("numeric_value", bound))
        .otherwise(flag),
    }


def _restored() -> dict[str, pl.Expr]:
    """An export has columns that give back its events exactly."""
    exact, rounded = pl.col("exact_value"), pl.col("numeric_value")
    is_unedited = exact.cast(pl.Float32) == rounded.cast(pl.Float32)
    return {
        "subject_id": pl.col("source_subject_id"),
        "stay_id": pl.col("stay_id"),
        "time": pl.col("measured_at"),
        "known_at": pl.coalesce("known_at", "time"),
        "replaced_at": pl.col("replaced_at"),
        "value": pl.when(is_unedited).then(exact).otherwise(rounded),
    }


def _counts(rows_by_code: Counter[tuple[str | None, ...]], codes: Codes) -> pl.DataFrame:
    entries = []
    for (code,), rows in rows_by_code.items():
        for meaning in _meanings(code or "", codes) or [{"concept": None}]:
            entry = {"table": "data", "item": code, "rows": rows}
            if meaning["concept"] in _ROLES or meaning.get("is_specimen"):
                entries.append(entry | {"fate": "describes a stay or a specimen"})
            else:
                entries.append(entry | {"concept": meaning["concept"]})
    return pl.DataFrame(entries, COUNTS)

"""Reads a MEDS dataset. Only codes with a known meaning are read, so no other can leak."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.sources.raw_files import RawFile, open_table
from icuflow.pipeline.sources.shards import write_for_sharding
from icuflow.pipeline.sources.spellings import TYPES
from icuflow.pipeline.sources.staging import Selection, Tally, typed_batches
from icuflow.pipeline.store.step import Build, Check, Summary

Codes = dict[str, dict[str, Any]]
"""By code: its `concept` or role, with a `scale` and perhaps a `convert`."""

# As the standard and its converters for MIMIC-IV write them.
_USUAL_MARKS = {
    "MEDS_BIRTH": "birth",
    "MEDS_DEATH": "death",
    "GENDER//F": "female",
    "GENDER//M": "male",
    "ICU_ADMISSION": "icu_admission",
    "ICU_DISCHARGE": "icu_discharge",
    "HOSPITAL_DISCHARGE": "hospital_discharge",
}
_ROLES = set(_USUAL_MARKS.values())
_EXPORTED = "CONCEPT//"
_STANDARD = {"subject_id": "integer", "time": "time", "code": "text"}
_MEANING = {"code": pl.String, "concept": pl.String, "scale": pl.Float64, "convert": pl.String}


def _meaning(code: str, codes: Codes) -> dict[str, Any] | None:
    """That of the longest listed code that this one starts with, up to a `//`."""
    parts = code.split("//")
    for length in range(len(parts), 0, -1):
        if meaning := codes.get("//".join(parts[:length])):
            return meaning
    return {"concept": code.removeprefix(_EXPORTED)} if code.startswith(_EXPORTED) else None


def _meant_rows(
    files: list[RawFile], columns: dict[str, str], codes: Codes, are_marks: bool, tally: Tally
) -> Iterator[pl.DataFrame]:
    """With each code's meaning. A column that a file lacks is empty."""
    for file in files:
        with_meaning = {"scale": 1.0, "convert": None}
        meanings = [
            with_meaning | meaning | {"code": code}
            for code in file.distinct("code")
            if (meaning := _meaning(code, codes)) and (meaning["concept"] in _ROLES) == are_marks
        ]
        table = pl.DataFrame(meanings, _MEANING)
        present = {name: kind for name, kind in columns.items() if name in file.names}
        lacking = [pl.lit(None, TYPES[columns[n]]).alias(n) for n in columns if n not in present]
        selection = Selection("code", table["code"].to_list())
        for rows in typed_batches(file, present, tally, selection):
            yield rows.with_columns(lacking).join(table, on="code", maintain_order="left")


def stage_marks(build: Build, raw: list[Path], splits: list[Path], codes: Codes) -> Summary:
    """Births, deaths, sexes, admissions and discharges, and the dataset's own splits."""
    files = [open_table(path, list(_STANDARD)) for path in raw]
    usual = {code: {"concept": role} for code, role in _USUAL_MARKS.items()}
    columns, tally = (
        _STANDARD | {"icustay_id": "integer", "stay_id": "integer"},
        Tally.of(build, files),
    )
    types = {
        "subject_id": "integer",
        "time": "time",
        "stay_id": "integer",
        "role": "text",
        "split": "text",
    }
    parts = [pl.DataFrame(schema={name: TYPES[kind] for name, kind in types.items()})]
    for rows in _meant_rows(files, columns, usual | codes, True, tally):
        stay_id = pl.coalesce("icustay_id", "stay_id")
        parts.append(rows.select("subject_id", "time", stay_id=stay_id, role="concept"))
    for path in splits:
        file = open_table(path, ["subject_id", "split"])
        parts += typed_batches(file, {"subject_id": "integer", "split": "text"}, tally)
    pl.concat(parts, how="diagonal").drop_nulls("subject_id").write_parquet(build.out)
    return Summary({"raw rows": tally.rows}, checks=[tally.check()])


def stage_events(
    build: Build, raw: list[Path], codes: Codes, concepts: list[str], is_exported: bool
) -> Summary:
    """A code may also be a concept's own name. An export has columns that restore its events."""
    files = [open_table(path, [*_STANDARD, "numeric_value"]) for path in raw]
    columns, tally = _STANDARD | {"numeric_value": "number"}, Tally.of(build, files)
    restored = {
        "subject_id": pl.col("subject_id"),
        "stay_id": pl.lit(None, pl.Int64),
        "time": pl.col("time"),
        "replaced_at": pl.lit(None, TYPES["time"]),
        "value": pl.col("numeric_value"),
    }
    if is_exported:
        ids_are_text = files[0].scan(["source_subject_id"]).collect_schema().dtypes() == [pl.String]
        columns |= {
            "source_subject_id": "text" if ids_are_text else "integer",
            "stay_id": "integer",
        }
        columns |= {"measured_at": "time", "replaced_at": "time", "exact_value": "number"}
        exact, rounded = pl.col("exact_value"), pl.col("numeric_value")
        is_unedited = exact.cast(pl.Float32) == rounded.cast(pl.Float32)
        restored = {
            "subject_id": pl.col("source_subject_id"),
            "stay_id": pl.col("stay_id"),
            "time": pl.col("measured_at"),
            "replaced_at": pl.col("replaced_at"),
            "value": pl.when(is_unedited).then(exact).otherwise(rounded),
        }

    def as_events(rows: pl.DataFrame) -> pl.DataFrame:
        found.update(rows["concept"].unique())
        return rows.select(
            "concept", "scale", "convert", meds_id="subject_id", known_at="time", **restored
        )

    found: set[str] = set()
    empty = pl.DataFrame(schema={name: TYPES[kind] for name, kind in columns.items()} | _MEANING)
    named = {name: {"concept": name} for name in concepts}
    batches = map(as_events, _meant_rows(files, columns, named | codes, False, tally))
    write_for_sharding(build.out, as_events(empty), batches, "meds_id")
    if not found:
        raise UserError(
            f"No code in {raw[0].parent} names a concept. Map some in the source's `codes`."
        )
    absent = sorted({meaning["concept"] for meaning in codes.values()} - found - _ROLES)
    mapped = Check("codes_have_rows", not absent, f"no code for: {', '.join(absent) or 'none'}")
    return Summary({"raw rows": tally.rows}, checks=[tally.check(), mapped])

"""Reads a user's own cohort. Only the columns that the study names are ever read."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.sources.raw_files import RawFile, open_table
from icuflow.pipeline.sources.shards import write_for_sharding
from icuflow.pipeline.sources.spellings import TYPES
from icuflow.pipeline.sources.staging import Tally, typed_batches
from icuflow.pipeline.store.step import Build, Summary

_TIME_ZERO = datetime(2000, 1, 1)
_SECONDS = {"minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800, "years": 31_557_600}
_YES_OR_NO = dict.fromkeys(["1", "true", "t", "yes", "y"], True) | dict.fromkeys(
    ["0", "false", "f", "no", "n"], False
)
_SEXES = dict.fromkeys(["f", "female", "woman"], "female") | dict.fromkeys(
    ["m", "male", "man"], "male"
)
_SUMMARY_ROW = r"(?i)^(grand )?(total|sum|mean|average)s?:?$"
_PATIENT_COLUMNS = {
    **dict.fromkeys(["subject_id", "sex", "group", "died", "kidney_failure"], "text"),
    **dict.fromkeys(["ethnicity", "insurance"], "text"),
    **dict.fromkeys(["intime", "outtime", "follow_up"], "time"),
    "age": "number",
}
_EVENTS = {
    "stay_id": pl.Int64(),
    "time": pl.Datetime("us"),
    "known_at": pl.Datetime("us"),
    "concept": pl.String(),
    "value": pl.Float64(),
    "is_static": pl.Boolean(),
}


def _read(
    file: RawFile, columns: dict[str, tuple[str, str]], time_unit: str | None, tally: Tally
) -> Iterator[pl.DataFrame]:
    """`columns` gives, for each of our names, the file's column and its type."""
    as_time = "number" if time_unit else "time"
    types = {raw.lower(): as_time if kind == "time" else kind for raw, kind in columns.values()}

    def column(raw: str, kind: str) -> pl.Expr:
        if kind == "text":  # a spreadsheet may have written 7 as 7.0
            return pl.col(raw).cast(pl.String).str.replace(r"^(\d+)\.0+$", "$1")
        if kind == "time" and time_unit:
            seconds = (pl.col(raw) * _SECONDS[time_unit]).round()
            plausible = pl.when(seconds.abs() < 1000 * _SECONDS["years"]).then(seconds)
            return _TIME_ZERO + pl.duration(seconds=plausible.cast(pl.Int64), time_unit="us")
        return pl.col(raw)

    for rows in typed_batches(file, types, tally):
        for texts in rows.select(pl.selectors.string()):
            if texts.str.contains("\N{REPLACEMENT CHARACTER}").any():  # two names could merge
                raise UserError(
                    f"{file.path}: the column {texts.name} is not in UTF-8. Save it so."
                )
        yield rows.select(column(raw.lower(), kind).alias(n) for n, (raw, kind) in columns.items())


def _decode(path: Path, text: pl.Series, meanings: dict[str, Any], tally: Tally) -> pl.Series:
    decoded = text.str.to_lowercase().replace_strict(meanings, default=None)
    failures = decoded.null_count() - text.null_count()
    tally.unparsed[text.name] += failures
    if failures > decoded.count():
        raise UserError(f"{path}: the column for {text.name} should hold {', '.join(meanings)}.")
    return decoded


def stage_patients(
    build: Build,
    raw: list[Path],
    mapped: dict[str, str],
    time_unit: str | None,
    optional: list[str],
) -> Summary:
    """A mapped column must be there, unless `optional`. Any other is used if it has our name."""
    [path], names = raw, {"subject_id": "subject_id"} | mapped
    file = open_table(path, [raw.lower() for n, raw in names.items() if n not in optional])
    present, tally = file.names, Tally.of(build, [file])
    names = {name: raw for name, raw in names.items() if raw.lower() in present}
    taken = {name.lower() for name in names.values()}
    names = {name: name for name in _PATIENT_COLUMNS if name in set(present) - taken} | names
    columns = {name: (raw_name, _PATIENT_COLUMNS[name]) for name, raw_name in names.items()}
    batches = list(_read(file, columns, time_unit, tally))
    if not tally.rows:
        raise UserError(f"{path} has no rows.")
    people = pl.concat(batches).with_columns(
        pl.lit(None, TYPES[kind]).alias(n) for n, kind in _PATIENT_COLUMNS.items() if n not in names
    )
    people = people.remove(pl.col("subject_id").str.contains(_SUMMARY_ROW))
    ids = people["subject_id"]
    if ids.null_count() or ids.is_duplicated().any():
        raise UserError(f"{path} needs one row per person, but an id is empty or repeated.")
    numbers = ids.cast(pl.Int64, strict=False)
    are_numbers = numbers.cast(pl.String).eq_missing(ids).all()  # "007" stays text
    people = people.with_columns(
        _decode(path, people["sex"], _SEXES, tally),
        _decode(path, people["died"], _YES_OR_NO, tally),
        _decode(path, people["kidney_failure"], _YES_OR_NO, tally),
        subject_id=numbers if are_numbers else ids,
        stay_id=numbers if are_numbers else ids.rank("ordinal").cast(pl.Int64),
        has_outtime=pl.lit("outtime" in names),
    )
    if time_unit:
        people = people.with_columns(pl.col("intime").fill_null(_TIME_ZERO))
    people.select(sorted(people.columns)).write_parquet(build.out)
    return Summary({"raw rows": tally.rows}, checks=[tally.check()])


def stage_events(
    build: Build,
    raw: list[Path],
    patients_file: list[Path],
    patients: Path,
    files: list[dict[str, Any]],
    static: dict[str, Any],
    time_unit: str | None,
) -> Summary:
    """`static` describes the patients file like a wide events file with no time."""
    people = pl.read_parquet(patients, glob=False)
    stay_ids = people.select(pl.col("subject_id").cast(pl.String), "stay_id")
    inputs = list(zip(raw, files, strict=True))
    inputs += [(patients_file[0], static)] if static["values"] else []
    opened = [
        (open_table(path, [raw.lower() for raw, _ in _columns(spec).values()]), spec)
        for path, spec in inputs
    ]
    tally = Tally.of(build, (file for file, _ in opened))
    batches = (
        rows.join(stay_ids, on="subject_id", how="left", maintain_order="left")
        .select(list(_EVENTS))
        .cast(pl.Schema(_EVENTS))
        for file, spec in opened
        for rows in _long_rows(file, spec, time_unit, tally)
    )
    write_for_sharding(build.out, pl.DataFrame(schema=_EVENTS), batches, "stay_id")
    return Summary({"raw rows": tally.rows}, checks=[tally.check()])


def _columns(spec: dict[str, Any]) -> dict[str, tuple[str, str]]:
    times = {name: (spec[name], "time") for name in ("time", "known_at") if spec.get(name)}
    values = {f"value of {raw}": (raw, "number") for raw in spec["values"]} or {
        "concept": (spec["concept"], "text"),
        "value": (spec["value"], "number"),
    }
    return {"subject_id": (spec["subject_id"], "text"), **times, **values}


def _long_rows(
    file: RawFile, spec: dict[str, Any], time_unit: str | None, tally: Tally
) -> Iterator[pl.DataFrame]:
    columns = _columns(spec)
    times = [name for name, (_, kind) in columns.items() if kind == "time"]
    wide = {f"value of {raw}": concept for raw, concept in spec["values"].items()}
    for rows in _read(file, columns, time_unit, tally):
        if wide:
            rows = rows.unpivot(list(wide), index=["subject_id", *times], variable_name="concept")
            rows = rows.drop_nulls("value").with_columns(pl.col("concept").replace(wide))
        time = pl.col("time") if times else pl.lit(None)
        known_at = pl.col("known_at") if "known_at" in times else time
        name = (
            pl.col("concept")
            .replace(spec.get("rename", {}))
            .str.normalize("NFKC")
            .str.to_lowercase()
        )
        yield rows.with_columns(
            time=time,
            known_at=pl.when(known_at.is_not_null()).then(pl.max_horizontal(time, known_at)),
            concept=name.str.replace_all(r"[^\w-]+", "_").str.strip_chars("_"),
            is_static=pl.lit(not times),
        )

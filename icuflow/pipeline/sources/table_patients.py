"""Stages the people of a user's own table."""

from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.files import write_json
from icuflow.pipeline.sources import times
from icuflow.pipeline.sources.batches import Tally
from icuflow.pipeline.sources.raw_files import Frame, Opener
from icuflow.pipeline.sources.staging import require_known_codes
from icuflow.pipeline.sources.table_files import TIME_ZERO, TableReader, require_one_clock
from icuflow.pipeline.sources.value_parsing import TYPES
from icuflow.store.step import Build, Summary

_YES_OR_NO = dict.fromkeys(["1", "true", "t", "yes", "y"], True) | dict.fromkeys(
    ["0", "false", "f", "no", "n"], False
)
_SEXES = dict.fromkeys(["f", "female", "woman"], "female") | dict.fromkeys(
    ["m", "male", "man"], "male"
)
_UNKNOWN = dict.fromkeys(["unknown", "?", "-", "."])
YES_NO_OR_UNKNOWN: dict[str, Any] = _YES_OR_NO | _UNKNOWN
_MEANINGS: dict[str, dict[str, Any]] = {
    "sex": _SEXES | _UNKNOWN | dict.fromkeys(["u", "other", "x"]),
    "died": YES_NO_OR_UNKNOWN,
    "kidney_failure": YES_NO_OR_UNKNOWN,
}
_SUMMARY_ROW = r"(?i)^(grand )?(total|sum|mean|average)s?:?$"
_MOMENTS = ("intime", "outtime", "discharged", "follow_up")
_ONLY_IF_MAPPED = ("discharged", "stay_id")
_OF_THE_PERSON = ("sex", "kidney_failure", "follow_up")
_COLUMNS = {
    **dict.fromkeys(["subject_id", "sex", "group", "died", "kidney_failure"], "text"),
    **dict.fromkeys(["ethnicity", "insurance", "stay_id"], "text"),
    **dict.fromkeys(_MOMENTS, "moment"),
    "age": "number",
}


_STAYS_OF_THE_PERSON = pl.col("intime").drop_nulls().n_unique().over("subject_id")


def clocks_file(staged: Path) -> Path:
    return staged.with_suffix(".clocks.json")


def stage_patients(build: Build, raw: list[Path], reading: dict[str, Any]) -> Summary:
    people, tally = read_patients(build, raw, **reading)
    write_json(clocks_file(build.out), {clock: path.name for clock, path in tally.clocks.items()})
    people.write_parquet(build.out)
    return Summary({"raw rows": tally.rows}, checks=[tally.check()])


def read_patients(
    build: Build,
    raw: list[Path] | Frame,
    spec: dict[str, Any],
    optional: list[str],
    other_columns: list[str],
    saved_as: dict[str, Any],
    time_unit: str | None,
    fill_ids: bool,
) -> tuple[pl.DataFrame, Tally]:
    """A mapped column must be there, unless `optional`. Any other is used if it has our name.

    `other_columns` are those that the study reads as measurements.
    """
    mapped = {name: spec[name].lower() for name in _COLUMNS if spec[name]}
    names = {name: name for name in _COLUMNS if name not in (*mapped.values(), *_ONLY_IF_MAPPED)}
    names |= mapped
    measured = set(map(str.lower, other_columns)) - set(names.values())
    opener = Opener(build.scratch, **saved_as).ignoring(measured)
    reader = TableReader(opener, time_unit, fill_ids)
    required = [column for name, column in mapped.items() if name not in optional]
    file = reader.open(raw, spec, required, names.values())
    if "stay_id" in file.names and "stay_id" not in (*names, *names.values()):
        names["stay_id"] = "stay_id"  # only by this very name, as `stayid` is no mistake
        file = reader.open(raw, spec, required, names.values())
    columns = {n: (column, _COLUMNS[n]) for n, column in names.items() if column in file.names}
    tally = Tally.of(build, [file], opener.timezone)
    batches = list(reader.read(file, columns, tally))
    if not tally.rows:
        raise UserError(f"{file.path} has no rows.")
    require_one_clock(tally.clocks)

    rows = pl.concat(batches).with_columns(
        pl.lit(None, TYPES[kind]).alias(n) for n, kind in _COLUMNS.items() if n not in columns
    )
    rows = rows.remove(pl.col("subject_id").str.contains(_SUMMARY_ROW).fill_null(True))
    rows = rows.with_columns(
        *(_decode(file.path, rows[name], spec["codes"].get(name)) for name in _MEANINGS),
        *(times.earliest(pl.col(name)).alias(name) for name in _MOMENTS),
    )
    has_several = rows.select(_STAYS_OF_THE_PERSON.max()).item() not in (None, 0, 1)
    people = _stays(file.path, rows) if has_several else _one_row_each(file.path, rows)
    ids = people["subject_id"]
    numbers = ids.cast(pl.Int64, strict=False)
    are_numbers = numbers.cast(pl.String).eq_missing(ids).all()  # "007" stays text
    stay_ids = numbers if are_numbers and not has_several else ids.rank("ordinal").cast(pl.Int64)
    if (has_several or "stay_id" in mapped) and "stay_id" in columns:
        stay_ids = people["stay_id"].cast(pl.Int64, strict=False)
        if stay_ids.has_nulls() or stay_ids.is_duplicated().any():
            raise UserError(
                f"{file.path}: {names['stay_id']} needs a whole number for each stay, which no "
                "other has. To have the stays numbered, add it to the source's ignore_columns."
            )
    people = people.with_columns(subject_id=numbers if are_numbers else ids, stay_id=stay_ids)
    if time_unit:
        people = people.with_columns(pl.col("intime").fill_null(TIME_ZERO))
    return people.select(sorted(people.columns)), tally


def _decode(path: Path, text: pl.Series, codes: dict[str, Any] | None) -> pl.Series:
    meanings, name = _MEANINGS[text.name], text.name
    kind = pl.String if name == "sex" else pl.Boolean
    if not text.count():
        return text.cast(pl.Int8).cast(kind)
    if codes:
        given = pl.Series(name, [str(meaning) for meaning in codes.values()])
        require_known_codes(Path(f"patients.codes.{name}"), given, meanings)
        meanings = _UNKNOWN | {c.lower(): meanings[str(m).lower()] for c, m in codes.items()}
    example = '{ 1 = "male", 2 = "female" }' if name == "sex" else '{ 1 = "no", 2 = "yes" }'
    advice = f" Say what its codes mean in the source, as in patients.codes.{name} = {example}."
    require_known_codes(path, text, meanings, advice)
    return text.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=kind)


def _one_row_each(path: Path, rows: pl.DataFrame, *stay: str) -> pl.DataFrame:
    """A sheet with a row for each visit repeats a stay's facts. Only their age may grow."""
    keys = ["subject_id", *stay]
    if rows[keys].is_unique().all():
        return rows.sort(keys)
    _require_agreement(path, rows.drop("age", "stay_id"), keys)
    return rows.group_by(keys).agg(pl.all().min()).sort(keys)


def _require_agreement(path: Path, rows: pl.DataFrame, keys: list[str]) -> None:
    for column in rows.group_by(keys).agg(pl.all().drop_nulls().n_unique()).drop(keys):
        if differing := (column > 1).sum():
            raise UserError(
                f"{path} needs one row per person, or rows that agree, but {differing:,} people "
                f"have more than one value of {column.name}. Another stay needs its own intime."
            )


def _stays(path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    """A person's rows with another `intime` are another stay."""
    if rows["intime"].has_nulls():
        raise UserError(f"{path}: some people have several stays, so each row needs an intime.")
    _require_agreement(path, rows["subject_id", *_OF_THE_PERSON], ["subject_id"])
    stays = _one_row_each(path, rows, "intime")
    next_start = pl.col("intime").shift(-1).over("subject_id")
    if overlaps := stays.select((next_start < pl.col("outtime")).sum()).item():
        raise UserError(f"{path}: {overlaps:,} stays end after the same person's next one begins.")
    return stays.with_columns(pl.col(_OF_THE_PERSON).min().over("subject_id"))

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
_MEANINGS: dict[str, dict[str, Any]] = {
    "sex": _SEXES | _UNKNOWN | dict.fromkeys(["u", "other", "x"]),
    "died": _YES_OR_NO | _UNKNOWN,
    "kidney_failure": _YES_OR_NO | _UNKNOWN,
}
_SUMMARY_ROW = r"(?i)^(grand )?(total|sum|mean|average)s?:?$"
_COLUMNS = {
    **dict.fromkeys(["subject_id", "sex", "group", "died", "kidney_failure"], "text"),
    **dict.fromkeys(["ethnicity", "insurance"], "text"),
    **dict.fromkeys(["intime", "outtime", "follow_up"], "moment"),
    "age": "number",
}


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
    names = {name: name for name in _COLUMNS if name not in mapped.values()} | mapped
    measured = set(map(str.lower, other_columns)) - set(names.values())
    opener = Opener(build.scratch, **saved_as).ignoring(measured)
    reader = TableReader(opener, time_unit, fill_ids)
    required = [column for name, column in mapped.items() if name not in optional]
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
        *(times.earliest(pl.col(name)).alias(name) for name in ("intime", "outtime", "follow_up")),
    )
    people = _one_row_each(file.path, rows)
    ids = people["subject_id"]
    numbers = ids.cast(pl.Int64, strict=False)
    are_numbers = numbers.cast(pl.String).eq_missing(ids).all()  # "007" stays text
    people = people.with_columns(
        subject_id=numbers if are_numbers else ids,
        stay_id=numbers if are_numbers else ids.rank("ordinal").cast(pl.Int64),
    )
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


def _one_row_each(path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    """A sheet with a row for each visit repeats a person's facts. Only their age may grow."""
    if rows["subject_id"].is_unique().all():
        return rows.sort("subject_id")
    people = rows.group_by("subject_id")
    kinds = people.agg(pl.exclude("age").drop_nulls().n_unique()).drop("subject_id")
    for column in kinds:
        if differing := (column > 1).sum():
            raise UserError(
                f"{path} needs one row per person, or rows that agree, but {differing:,} people "
                f"have more than one value of {column.name}."
            )
    return people.agg(pl.all().min()).sort("subject_id")

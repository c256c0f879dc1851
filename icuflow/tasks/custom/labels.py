"""Gets a user's labels, from files or a query, as `subject_id`, `prediction_time` and `label`."""

from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.sources import times
from icuflow.pipeline.sources.batches import Tally
from icuflow.pipeline.sources.raw_files import Opener
from icuflow.pipeline.sources.staging import require_known_codes
from icuflow.pipeline.sources.table_files import TableReader, require_one_clock
from icuflow.pipeline.sources.table_patients import YES_NO_OR_UNKNOWN
from icuflow.pipeline.user_sql import own_rows
from icuflow.store.step import Build, Summary

_KEYS = {"subject_id": "text", "prediction_time": "moment"}
_VALUES = ("label", "boolean_value", "integer_value", "float_value")
_AS_USUAL = {"encoding": None, "id_from_file_name": False, "file": ""}


def query_labels(build: Build, tables: dict[str, Path], query: str) -> Summary:
    columns = ["subject_id::TEXT", "prediction_time::TIMESTAMP", "label::DOUBLE"]
    named = [f"{column} AS {column.partition(':')[0]}" for column in columns]
    return _publish(build, own_rows(build, tables, "examples_sql", query, named), "examples_sql")


def read_labels(
    build: Build,
    raw: list[Path],
    label_type: str | None,
    time_unit: str | None,
    saved_as: dict[str, Any],
) -> Summary:
    """With no `label_type`, they are new patients' times, and any label is ignored."""
    reader = TableReader(Opener(build.scratch, **saved_as, ignore_columns=()), time_unit, False)
    values, parts = _VALUES * bool(label_type), []
    for path in raw:
        file = reader.open([path], _AS_USUAL, _KEYS, values)
        present = [name for name in values if name in file.names]
        if values and not present:
            raise UserError(f"{path} needs a column named {' or '.join(values)}.")
        kinds = _KEYS | dict.fromkeys(present, "text" if label_type == "binary" else "number")
        tally = Tally.of(build, [file], reader.opener.timezone)
        batches = list(reader.read(file, {name: (name, x) for name, x in kinds.items()}, tally))
        if unread := [name for name, count in tally.unparsed.items() if count]:
            raise UserError(
                f"{path}: some values of {unread[0]} cannot be read. Mend or empty them."
            )
        if not reader.opener.timezone:
            require_one_clock(tally.clocks | {"plain": Path("the source")})
        for rows in batches:
            label = rows.select(pl.coalesce(*present, None).alias("label")).to_series()
            if label_type == "binary":
                advice = ' For a number, set label_type = "number".'
                require_known_codes(path, label, YES_NO_OR_UNKNOWN, advice)
                label = label.str.to_lowercase().replace_strict(
                    YES_NO_OR_UNKNOWN, default=None, return_dtype=pl.Boolean
                )
            time = times.earliest(pl.col("prediction_time")).alias("prediction_time")
            value = pl.lit(label if present else None).cast(pl.Float64)
            parts.append(rows.select("subject_id", time, label=value))
    if not parts:
        raise UserError(f"{raw[0]} has no rows.")
    return _publish(build, pl.concat(parts), str(raw[0]))


def _publish(build: Build, rows: pl.DataFrame, origin: str) -> Summary:
    label = pl.when(pl.col("label").is_finite()).then("label")
    rows = rows.with_columns(label).remove(pl.all_horizontal(pl.all().is_null())).unique()
    if lacking := rows.height - rows.drop_nulls([*_KEYS]).height:
        raise UserError(f"{origin}: {lacking:,} rows have no subject_id or no prediction_time.")
    if rows[[*_KEYS]].is_duplicated().any():
        raise UserError(f"{origin}: gives one person two different labels at the same time.")
    rows.sort(*_KEYS).write_parquet(build.out)
    return Summary()

"""Writes a source as a MEDS dataset, with a task's labels and splits."""

import json
import math
import shutil
from importlib import metadata
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from icuflow.pipeline import database
from icuflow.pipeline.concepts.conditions import define_entries
from icuflow.pipeline.layouts import EXPORT_FORMAT
from icuflow.pipeline.schemas import CODED_TABLES
from icuflow.store.step import Build

_ROWS_PER_SHARD = 4_000_000
_SPLITS = {"train": "train", "validation": "tuning", "test": "held_out", "external": "held_out"}


def write_meds(
    build: Build,
    tables: dict[str, Path],
    cohort: Path,
    labels: dict[str, pl.DataFrame],
    name: str,
    kind: str,
) -> int:
    """Returns the number of people. MEDS has no stays, so our own tables go along as metadata."""
    about = build.out / "metadata"
    (about / "icuflow").mkdir(parents=True)
    for table in tables.keys() & {"patients", "stays", "demographics", *CODED_TABLES}:
        shutil.copy(tables[table], about / "icuflow" / f"{table}.parquet")
    ids = pl.read_parquet(tables["patients"], glob=False)["subject_id"].sort()
    numbers = ids.to_frame().with_columns(
        meds_id=ids if ids.dtype.is_integer() else pl.int_range(pl.len())
    )
    codes, shifts = _write_data(build, tables, numbers)
    parents = pl.lit(None, pl.List(pl.String))
    _write(about / "codes.parquet", codes.with_columns(description="code", parent_codes=parents))
    people = pl.read_parquet(cohort, glob=False).join(numbers, on="subject_id").sort("meds_id")
    splits = people.select(subject_id="meds_id", split=pl.col("split").replace_strict(_SPLITS))
    _write(about / "subject_splits.parquet", splits)
    for label, rows in labels.items():
        _write(build.out / "labels" / label / "0.parquet", _as_labels(rows, numbers, shifts))
    dataset = {
        "dataset_name": name,
        "etl_name": "icuflow",
        "etl_version": metadata.version("icuflow"),
        "meds_version": "0.4.1",
        "raw_source_id_columns": ["stay_id", "source_subject_id"],
        "other_extension_columns": ["exact_value", "measured_at", "known_at", "replaced_at"],
        "icuflow": {"format": EXPORT_FORMAT, "kind": kind},
    }
    (about / "dataset.json").write_text(json.dumps(dataset, indent=1))
    return numbers.height


def _write_data(
    build: Build, tables: dict[str, Path], numbers: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the codes, and how far the times of each hospital stay were moved."""
    shards = math.ceil(max(1, pq.read_metadata(tables["events"]).num_rows) / _ROWS_PER_SHARD)
    (build.out / "data").mkdir()
    codes = []
    with database.connect(build, tables) as db:
        define_entries(db, "coded", tables.keys() & CODED_TABLES.keys())
        database.create(db, "shifts", "export/shifts")
        db.register("numbers", numbers)
        superseded = build.out / "metadata/icuflow/superseded.parquet"
        database.export(db, superseded, "export/meds", are_replaced=True)
        for shard, people in enumerate(numbers.iter_slices(math.ceil(numbers.height / shards))):
            build.progress("writing", shard / shards)
            db.register("numbers", people)
            path = build.out / "data" / f"{shard}.parquet"
            database.export(db, path, "export/meds", are_replaced=False)
            codes.append(database.read(db, path).select("code").distinct().pl())
        shifts = db.table("shifts").order("since").pl()
    return pl.concat(codes).unique().sort("code"), shifts


def _as_labels(rows: pl.DataFrame, numbers: pl.DataFrame, shifts: pl.DataFrame) -> pl.DataFrame:
    value = rows.columns[-1]
    rows = rows.sort("predicted_at").join_asof(
        shifts, left_on="predicted_at", right_on="since", by="subject_id", check_sortedness=False
    )
    shift = pl.duration(seconds=pl.col("shift").fill_null(0), time_unit="us")
    rows = rows.join(numbers, on="subject_id").sort("meds_id", "predicted_at")
    return rows.select(
        pl.col("meds_id").alias("subject_id"),
        (pl.col("predicted_at") + shift).alias("prediction_time"),
        value,
    )


def _write(path: Path, rows: pl.DataFrame) -> None:
    """Without Arrow's own schema, text reads back as the plain strings that MEDS asks for."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows.to_arrow(), path, store_schema=False)

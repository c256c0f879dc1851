"""`hourly.parquet`: a row per stay and hour, a column per concept, in clinical units."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from icuflow import sql
from icuflow.pipeline import database
from icuflow.pipeline.store.step import Build, Summary

_STAYS_AT_ONCE = 4096


def build_hourly_table(
    build: Build, cohort: Path, observations: Path, aggregates: dict[str, str], window_hours: int
) -> Summary:
    concepts = sorted(aggregates)
    stay_ids = pl.read_parquet(cohort, glob=False)["stay_id"].to_numpy()
    schema = pa.schema(
        {"stay_id": pa.int64(), "hour": pa.int64(), **dict.fromkeys(concepts, pa.float64())}
    )
    observed = 0
    with database.connect(build, {}) as db, pq.ParquetWriter(build.out, schema) as writer:
        db.execute(sql.text("macros"))
        rules = list(aggregates.items())
        db.register("aggregates", pl.DataFrame(rules, ["concept", "aggregate"], orient="row"))
        for start in range(0, len(stay_ids), _STAYS_AT_ONCE):
            ids = stay_ids[start : start + _STAYS_AT_ONCE]
            in_part = f"stay_id BETWEEN {ids[0]} AND {ids[-1]}"
            database.read(db, observations).filter(in_part).create_view("observations")
            database.create(db, "cells", "features/hourly", window_hours=window_hours)
            cells = db.table("cells").pl()
            observed += cells.height
            grid = np.full((len(concepts), len(ids), window_hours), np.nan)
            grid[
                cells["concept"].cast(pl.Enum(concepts)).to_physical().to_numpy(),
                np.searchsorted(ids, cells["stay_id"].to_numpy()),
                cells["hour"].to_numpy(),
            ] = cells["value"].to_numpy()
            keys = [np.repeat(ids, window_hours), np.tile(np.arange(window_hours), len(ids))]
            values = [pa.array(column.ravel(), from_pandas=True) for column in grid]
            writer.write_table(pa.table([*keys, *values], schema=schema))
    return Summary({"share observed": observed / (len(stay_ids) * window_hours * len(concepts))})

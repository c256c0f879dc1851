"""`hourly.parquet`: a row per stay and hour, a column per concept, in clinical units.

`visits.parquet` is the same table, with a person's visits for its steps.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.features.observations import concepts_in, keys_of, register_aggregates
from icuflow.pipeline.store.step import Build, Summary

_MOST_CELLS = 2 * 10**9
_CELLS_AT_ONCE = 6_000_000


def stays_at_once(steps: int, variables: int) -> int:
    return max(1, _CELLS_AT_ONCE // (steps * max(1, variables)))


def build_hourly_table(
    build: Build,
    cohort: Path,
    observations: Path,
    aggregates: dict[str, str],
    steps: int,
    unit: str,
    width: float,
) -> Summary:
    """A step is `width` units long, and is named by its start."""
    starts = np.arange(steps) * (int(width) if width == int(width) else width)
    concepts, keys = concepts_in(observations), keys_of(pl.read_parquet(cohort, glob=False))
    if len(keys) * steps * len(concepts) > _MOST_CELLS:
        raise UserError(
            f"{len(keys):,} stays x {steps} steps x {len(concepts)} concepts are over the limit of "
            f"{_MOST_CELLS:,} cells. Take wider steps, or fewer concepts."
        )
    index_types = {keys.name: pa.int64(), unit: pa.array(starts).type}
    schema = pa.schema(index_types | dict.fromkeys(concepts, pa.float64()))
    observed = 0
    with database.connect(build, {}) as db, pq.ParquetWriter(build.out, schema) as writer:
        register_aggregates(db, aggregates)
        rows = database.read(db, observations).select(
            "#1 AS example, concept, #3 AS elapsed, value"
        )
        at_once = stays_at_once(steps, len(concepts))
        for start in range(0, len(keys), at_once):
            build.progress("binning", start / len(keys))
            ids = keys[start : start + at_once].to_numpy()
            rows.filter(f"example BETWEEN {ids[0]} AND {ids[-1]}").create_view("observations")
            database.create(db, "cells", "features/hourly", steps=steps, width=width)
            cells = db.table("cells").pl()
            observed += cells.height
            grid = np.full((len(concepts), len(ids), steps), np.nan)
            grid[
                cells["concept"].cast(pl.Enum(concepts)).to_physical().to_numpy(),
                np.searchsorted(ids, cells["example"].to_numpy()),
                cells["step"].to_numpy(),
            ] = cells["value"].to_numpy()
            index = [np.repeat(ids, steps), np.tile(starts, len(ids))]
            values = [pa.array(column.ravel(), from_pandas=True) for column in grid]
            writer.write_table(pa.table([*index, *values], schema=schema))
    return Summary({"share observed": observed / max(1, len(keys) * steps * len(concepts))})

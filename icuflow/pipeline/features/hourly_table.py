"""`hourly.parquet`: a row per stay and hour, a column per concept, in clinical units.

`visits.parquet` is the same table, with a person's visits for its steps.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.features.observations import concepts_in, register_aggregates
from icuflow.pipeline.features.series import series_in_parts
from icuflow.pipeline.step_settings import Grid, Query
from icuflow.store.step import Build, Summary

_MOST_CELLS = 2 * 10**9
_CELLS_AT_ONCE = 6_000_000


def stays_at_once(steps: int, variables: int) -> int:
    return max(1, _CELLS_AT_ONCE // (steps * max(1, variables)))


def build_hourly_table(
    build: Build,
    examples: Path,
    observations: Path,
    aggregates: dict[str, str],
    states: list[str],
    grid: Grid,
) -> Summary:
    """A step is named by its start."""
    steps, unit, width = grid["steps"], grid["unit"], grid["width"]
    starts = np.arange(steps) * (int(width) if width == int(width) else width)
    concepts, keys = concepts_in(observations), pl.read_parquet(examples, glob=False)["example_id"]
    if len(keys) * steps * len(concepts) > _MOST_CELLS:
        raise UserError(
            f"{len(keys):,} stays x {steps} steps x {len(concepts)} concepts are over the limit of "
            f"{_MOST_CELLS:,} cells. Take wider steps, or fewer concepts."
        )
    index_types = {grid["key"]: pa.int64(), unit: pa.array(starts).type}
    schema = pa.schema(index_types | dict.fromkeys(concepts, pa.float64()))
    observed = 0
    with database.connect(build, {}) as db, pq.ParquetWriter(build.out, schema) as writer:
        register_aggregates(db, aggregates, states)
        rows = database.read(db, observations)
        at_once = stays_at_once(steps, len(concepts))
        for start in range(0, len(keys), at_once):
            build.progress("binning", start / len(keys))
            ids = keys[start : start + at_once].to_numpy()
            rows.filter(f"#1 BETWEEN {ids[0]} AND {ids[-1]}").create_view("observations")
            cube = binned(db, ids, concepts, states, grid)
            observed += int(np.isfinite(cube).sum())
            index = [np.repeat(ids, steps), np.tile(starts, len(ids))]
            values = [pa.array(column.ravel(), from_pandas=True) for column in cube]
            writer.write_table(pa.table([*index, *values], schema=schema))
    return Summary({"share observed": observed / max(1, len(keys) * steps * len(concepts))})


def binned(
    db: database.Connection, ids: np.ndarray, concepts: list[str], states: list[str], grid: Grid
) -> np.ndarray:
    """The `observations` of these examples as [concept, example, step], NaN where there is none.
    A state has its value at each step's end."""
    sizes = {"steps": grid["steps"], "width": grid["width"]}
    cells = database.rows_of(db, Query(name="features/hourly", parameters=sizes, tables={}))
    cube = np.full((len(concepts), len(ids), grid["steps"]), np.nan)
    changed_in = np.zeros(cube.shape, np.int16)
    places = (
        cells["concept"].cast(pl.Enum(concepts)).to_physical().to_numpy(),
        np.searchsorted(ids, cells["example"].to_numpy()),
        cells["step"].to_numpy(),
    )
    cube[places], changed_in[places] = cells["value"].to_numpy(), places[2]
    for state in np.flatnonzero(np.isin(concepts, states)):
        latest = np.maximum.accumulate(changed_in[state], axis=1)
        cube[state] = np.take_along_axis(cube[state], latest, axis=1)
    return cube


def rows_of(table: Path, ids: pl.Series, variables: list[str]) -> np.ndarray:
    """[row, variable], for these rising ids."""
    rows, key = pl.scan_parquet(table, glob=False), pl.nth(0)
    # A user's table, as an external source, has columns only for its own concepts.
    lacking = set(variables) - set(rows.collect_schema())
    return (
        rows.with_columns(pl.lit(None, pl.Float64).alias(name) for name in lacking)
        .filter(key.is_between(ids[0], ids[-1]))
        .filter(key.is_in(ids.implode()))
        .select(pl.selectors.by_name(variables))
        .collect()
        .to_numpy(order="c")
    )


def training_values(
    training: pl.DataFrame, tables: dict[str, Path]
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Graphs are scaled by the single values, and the hourly tensors by each step's."""
    concepts = concepts_in(tables["observations"])
    values = defaultdict(list)
    for series in series_in_parts(tables["observations"], training, concepts):
        variable_of_value = series.each(series.variable)
        for index in np.unique(series.variable):
            values[index].append(series.values[variable_of_value == index])
    is_training = pl.nth(0).is_in(training["example_id"].implode())
    steps = pl.scan_parquet(tables["grid"], glob=False).filter(is_training)
    for index in sorted(values):
        name = concepts[index]
        yield "events", name, np.concatenate(values.pop(index))
        yield "hourly", name, steps.select(name).drop_nulls().collect()[name].to_numpy()

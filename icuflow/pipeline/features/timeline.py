"""An hourly task's values: one list and one grid for each stay, which all its windows share.

Hour h holds what became known after h - 1 and up to h hours from admission. Hour 1 also holds what
was known on arrival.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from icuflow.pipeline import database
from icuflow.pipeline.features import hourly_table
from icuflow.pipeline.features.hourly import filled_forward
from icuflow.pipeline.features.imputation import MOST_ROWS
from icuflow.pipeline.features.observations import (
    chosen_concepts,
    concepts_in,
    publish_observations,
    register_aggregates,
)
from icuflow.pipeline.features.scaling import read_scaler
from icuflow.pipeline.step_settings import Choice, Grid
from icuflow.store.step import Build, Summary

_STAYS = """
    CREATE TABLE examples AS
    SELECT stays.subject_id, stay_id, intime, max(predicted_at) AS predicted_at
    FROM hours JOIN stays USING (stay_id) GROUP BY ALL"""
# Under a microsecond, it moves the very end of an hour into that hour.
_NUDGE = 1e-10

Part = tuple[pl.DataFrame, np.ndarray, np.ndarray]
"""A few stays, their values as [stay, hour, variable], and which of those hours each stay has."""


def stays_of(examples: pl.DataFrame) -> pl.DataFrame:
    """Each stay's last example, named by the stay."""
    last = examples.filter(pl.col("stay_id").ne_missing(pl.col("stay_id").shift(-1)))
    return last.with_columns(example_id="stay_id")


def build_timeline(
    build: Build, tables: dict[str, Path], choice: Choice, states: list[str], look_back_hours: float
) -> Summary:
    """`tables` has the `events`, the `stays`, and the examples as `hours`."""
    with database.connect(build, tables) as db:
        db.execute(_STAYS)
        concepts = chosen_concepts(db, choice)
        settings = {"concepts": concepts, "states": states, "look_back_hours": look_back_hours}
        database.export(db, build.out, "features/timeline", None, **settings)
        return publish_observations(build, db, concepts)


def _in_parts(stays: pl.DataFrame, variables: int) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    longest = int(stays["hour"].to_numpy().max(initial=1))
    for part in stays.iter_slices(hourly_table.stays_at_once(longest, variables)):
        hours = part["hour"].to_numpy()
        yield part, np.arange(hours.max()) < hours[:, None]


def build_grid(
    build: Build,
    examples: Path,
    observations: Path,
    aggregates: dict[str, str],
    states: list[str],
    grid: Grid,
) -> Summary:
    concepts, done = concepts_in(observations), 0
    stays = stays_of(pl.read_parquet(examples, columns=["stay_id", "hour"], glob=False))
    schema = pa.schema(
        dict.fromkeys(["stay_id", "hour"], pa.int64()) | dict.fromkeys(concepts, pa.float64())
    )
    with database.connect(build, {}) as db, pq.ParquetWriter(build.out, schema) as writer:
        register_aggregates(db, aggregates, states)
        rows = database.read(db, observations).select(f"* REPLACE (hours - {_NUDGE} AS hours)")
        for part, is_inside in _in_parts(stays, len(concepts)):
            build.progress("binning", (done := done + part.height) / stays.height)
            ids = part["stay_id"].to_numpy()
            rows.filter(f"stay_id BETWEEN {ids[0]} AND {ids[-1]}").create_view("observations")
            cube = hourly_table.binned(
                db, ids, concepts, states, grid | {"steps": is_inside.shape[1]}
            )
            stay, step = is_inside.nonzero()
            values = [pa.array(column[is_inside], from_pandas=True) for column in cube]
            writer.write_table(pa.table([ids[stay], step + 1, *values], schema=schema))
    return Summary()


def grid_parts(stays: pl.DataFrame, grid: Path, scaling: Path) -> Iterator[Part]:
    variables, _ = read_scaler(scaling, "hourly")
    for part, is_inside in _in_parts(stays, len(variables)):
        values = np.full((*is_inside.shape, len(variables)), np.nan)
        values[is_inside] = hourly_table.rows_of(grid, part["stay_id"], variables)
        yield part, values, is_inside


def training_values(
    training: pl.DataFrame, tables: dict[str, Path]
) -> Iterator[tuple[str, str, np.ndarray]]:
    return hourly_table.training_values(stays_of(training), tables)


def sample_hours(
    training: pl.DataFrame, grid: Path, scaling: Path, zero_filled: list[str]
) -> tuple[np.ndarray, int]:
    stays, random, samples = stays_of(training), np.random.default_rng(0), []
    share = MOST_ROWS / stays["hour"].to_numpy().sum()
    for part, values, is_inside in grid_parts(stays, grid, scaling):
        rows, _ = filled_forward((part, values), scaling, zero_filled)
        samples.append(rows[is_inside & (random.random(is_inside.shape) < share)])
    return np.concatenate(samples), samples[0].shape[1] - 2

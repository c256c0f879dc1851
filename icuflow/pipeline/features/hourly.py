"""`hourly.pt` and `visits.pt`: values, masks and steps since last seen, with every gap filled."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.pipeline.features.hourly_table import rows_of, stays_at_once
from icuflow.pipeline.features.imputation import MOST_ROWS, Imputer
from icuflow.pipeline.features.scaling import Scaling, read_scaler
from icuflow.pipeline.features.tensor_files import (
    Tensors,
    save_tensors,
    static_features,
    tensors_of,
)
from icuflow.pipeline.settings import MOST_STEPS
from icuflow.pipeline.small_cells import shown
from icuflow.store.step import Build, Progress, Summary

Part = tuple[pl.DataFrame, np.ndarray]
"""A few stays, and their values as [stay, step, variable], NaN where none was measured."""


def carry_forward(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill [stay, hour, variable] along the hours, and count the hours since each was measured.

    Before a variable's first measurement the value stays NaN, and the count runs from admission.
    """
    hours = np.arange(values.shape[1], dtype=np.int32)[None, :, None]
    last_seen = np.maximum.accumulate(np.where(np.isnan(values), np.int32(-1), hours), axis=1)
    return np.take_along_axis(values, np.maximum(last_seen, 0), axis=1), hours - last_seen


def _parts(stays: pl.DataFrame, hourly: Path, scaling: Path) -> Iterator[Part]:
    variables, _ = read_scaler(scaling, "hourly")
    starts = pl.scan_parquet(hourly, glob=False).select(pl.nth(1))
    steps = starts.head(MOST_STEPS).unique().collect().height
    for part in stays.iter_slices(stays_at_once(max(1, steps), len(variables))):
        values = rows_of(hourly, part["example_id"], variables)
        yield part, values.reshape(part.height, -1, len(variables))


def filled_forward(
    part: Part, scaling: Scaling, zero_filled: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Scaled and carried rows for MICE, and the hours since each value was seen."""
    (stays, observed), (variables, scaler) = part, read_scaler(scaling, "hourly")
    latest, since_seen = carry_forward(observed)
    is_zero_filled = np.isin(variables, zero_filled)
    latest[..., is_zero_filled] = np.nan_to_num(observed[..., is_zero_filled])
    static = static_features(stays, scaling, ["sex"])
    context = np.column_stack([static["age"], static["sex_female"]])[:, None, :]
    context = np.broadcast_to(context, (*observed.shape[:2], 2))
    return np.concatenate([scaler.apply(latest), context], axis=2, dtype=np.float32), since_seen


def sample_steps(
    training: pl.DataFrame, hourly: Path, scaling: Path, zero_filled: list[str]
) -> tuple[np.ndarray, int]:
    random, samples = np.random.default_rng(0), []
    for part in _parts(training, hourly, scaling):
        rows, _ = filled_forward(part, scaling, zero_filled)
        share = MOST_ROWS / (training.height * rows.shape[1])
        samples.append(rows[random.random(rows.shape[:2]) < share])
    return np.concatenate(samples), samples[0].shape[1] - 2


def build_hourly_tensors(
    build: Build,
    partition: Path,
    hourly: Path,
    scaling: Path,
    imputer: Path,
    categories: list[str],
    zero_filled: list[str],
    steps: int,
) -> Summary:
    stays = pl.read_parquet(partition, glob=False)
    parts, mice = _parts(stays, hourly, scaling), Imputer.load(imputer)
    tensors = hourly_tensors(
        stays, parts, scaling, mice, categories, zero_filled, steps, build.progress
    )
    save_tensors(build.out, tensors)
    return Summary({"shape": f"{shown(stays.height)} x {steps} x {len(tensors['variables'])}"})


def hourly_tensors(
    stays: pl.DataFrame,
    parts: Iterable[Part],
    scaling: Scaling,
    mice: Imputer,
    categories: list[str],
    zero_filled: list[str],
    steps: int,
    progress: Progress,
) -> Tensors:
    variables, _ = read_scaler(scaling, "hourly")
    shape, done = (stays.height, steps, len(variables)), 0
    values, mask = np.empty(shape, np.float32), np.empty(shape, bool)
    since_seen = np.empty(shape, np.int16)
    for part in parts:
        place = slice(done, done := done + len(part[0]))
        rows, since_seen[place] = filled_forward(part, scaling, zero_filled)
        filled = mice.transform(rows.reshape(-1, rows.shape[2])).reshape(rows.shape)
        values[place], mask[place] = filled[..., : len(variables)], ~np.isnan(part[1])
        progress("imputing", done / stays.height)
    tensors = {"values": values, "mask": mask, "since_seen": since_seen}
    return tensors_of(
        stays, static_features(stays, scaling, categories), variables=variables, **tensors
    )

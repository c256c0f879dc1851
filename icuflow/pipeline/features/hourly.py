"""`hourly.pt` and `visits.pt`: values, masks and steps since last seen, with every gap filled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.pipeline.features.hourly_table import stays_at_once
from icuflow.pipeline.features.imputation import MOST_ROWS, Imputer
from icuflow.pipeline.features.scaling import read_scaler
from icuflow.pipeline.features.tensor_files import save_tensors, static_features
from icuflow.pipeline.settings import MOST_STEPS
from icuflow.store.step import Build, Summary


def carry_forward(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill [stay, hour, variable] along the hours, and count the hours since each was measured.

    Before a variable's first measurement the value stays NaN, and the count runs from admission.
    """
    hours = np.arange(values.shape[1], dtype=np.int32)[None, :, None]
    last_seen = np.maximum.accumulate(np.where(np.isnan(values), np.int32(-1), hours), axis=1)
    return np.take_along_axis(values, np.maximum(last_seen, 0), axis=1), hours - last_seen


def _filled_forward(
    stays: pl.DataFrame, hourly: Path, scaling: Path, zero_filled: list[str]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """A few stays at a time: scaled and carried rows for MICE, their mask and hours since seen."""
    variables, scaler = read_scaler(scaling, "hourly")
    rows_of, key = pl.scan_parquet(hourly, glob=False), pl.nth(0)
    lacking = set(variables) - set(rows_of.collect_schema())
    is_zero_filled = np.isin(variables, zero_filled)
    steps = rows_of.select(pl.nth(1)).head(MOST_STEPS).unique().collect().height
    for part in stays.iter_slices(stays_at_once(max(1, steps), len(variables))):
        ids = part["example_id"]
        table = (
            # A user's table, as an external source, has columns only for its own concepts.
            rows_of.with_columns(pl.lit(None, pl.Float64).alias(name) for name in lacking)
            .filter(key.is_between(ids[0], ids[-1]))
            .filter(key.is_in(ids.implode()))
            .select(pl.selectors.by_name(variables))
            .collect()
        )
        observed = table.to_numpy(order="c").reshape(part.height, -1, len(variables))
        latest, since_seen = carry_forward(observed)
        latest[..., is_zero_filled] = np.nan_to_num(observed[..., is_zero_filled])
        static = static_features(part, scaling, ["sex"])
        context = np.column_stack([static["age"], static["sex_female"]])[:, None, :]
        context = np.broadcast_to(context, (*observed.shape[:2], 2))
        rows = np.concatenate([scaler.apply(latest), context], axis=2, dtype=np.float32)
        yield rows, ~np.isnan(observed), since_seen


def sample_steps(
    training: pl.DataFrame, hourly: Path, scaling: Path, zero_filled: list[str]
) -> tuple[np.ndarray, int]:
    random, samples = np.random.default_rng(0), []
    for rows, _, _ in _filled_forward(training, hourly, scaling, zero_filled):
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
    variables, _ = read_scaler(scaling, "hourly")
    mice = Imputer.load(imputer)
    shape = (stays.height, steps, len(variables))
    values, mask = np.empty(shape, np.float32), np.empty(shape, bool)
    since_seen = np.empty(shape, np.int16)
    done = imputed = 0
    for rows, seen, since in _filled_forward(stays, hourly, scaling, zero_filled):
        part = slice(done, done + len(rows))
        filled = mice.transform(rows.reshape(-1, rows.shape[2])).reshape(rows.shape)
        values[part], mask[part], since_seen[part] = filled[..., : len(variables)], seen, since
        imputed += int(np.isnan(rows).sum())
        done += len(rows)
        build.progress("imputing", done / stays.height)
    tensors = {"values": values, "mask": mask, "since_seen": since_seen}
    save_tensors(
        build.out,
        stays,
        static_features(stays, scaling, categories),
        variables=variables,
        **tensors,
    )
    return Summary({"shape": " x ".join(map(str, shape)), "share imputed": imputed / values.size})

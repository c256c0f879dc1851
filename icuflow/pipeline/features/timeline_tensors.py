"""The tensors of an hourly task, from which `models/views.py` cuts windows.

They grow with the hours of all stays, so they are put together in files and not in memory.
"""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from icuflow.hour_keys import HOURS_IN_KEY, STATISTICS
from icuflow.pipeline.features.graphs import node_kinds
from icuflow.pipeline.features.hourly import carry_forward, filled_forward
from icuflow.pipeline.features.imputation import Imputer
from icuflow.pipeline.features.scaling import read_scaler
from icuflow.pipeline.features.series import series_in_parts
from icuflow.pipeline.features.single_inputs import check_of, giveaways
from icuflow.pipeline.features.tensor_files import save_tensors, static_features, tensors_of
from icuflow.pipeline.features.timeline import grid_parts, stays_of
from icuflow.pipeline.splits.partition import is_case
from icuflow.pipeline.step_settings import Windows
from icuflow.store.step import Build, Summary

_MOST_CHECKED = 200_000


def _on_disk(build: Build, name: str, kind: Any, *shape: int) -> np.ndarray:
    if not np.prod(shape):  # a file of no bytes cannot be mapped
        return np.empty(shape, kind)
    return np.memmap(build.scratch / name, kind, "w+", shape=shape)


def _save(
    build: Build, examples: pl.DataFrame, scaling: Path, windows: Windows, **contents: Any
) -> None:
    stays, hours = stays_of(examples), examples["hour"].to_numpy()
    static = static_features(examples, scaling, windows["categories"]) | {"hour": np.log(hours) - 3}
    if examples["gain"].count():
        contents["gain"] = examples["gain"].to_numpy(writable=True)
    tensors = tensors_of(
        examples,
        static,
        stays,
        stay=stays["stay_id"].to_numpy().searchsorted(examples["stay_id"].to_numpy()),
        hour=hours.copy(),
        first_rows=np.append(0, stays["hour"].to_numpy().cumsum()),
        window=windows["hours"],
        **contents,
    )
    save_tensors(build.out, tensors)


def build_hourly_view(
    build: Build,
    partition: Path,
    grid: Path,
    scaling: Path,
    imputer: Path,
    zero_filled: list[str],
    windows: Windows,
) -> Summary:
    examples, mice = pl.read_parquet(partition, glob=False), Imputer.load(imputer)
    (variables, _), done = read_scaler(scaling, "hourly"), 0
    shape = pq.read_metadata(grid).num_rows, len(variables)
    kinds = {"values": np.float32, "mask": bool, "since_seen": np.int16}
    grids = {name: _on_disk(build, name, kind, *shape) for name, kind in kinds.items()}
    for part, values, is_inside in grid_parts(stays_of(examples), grid, scaling):
        place = slice(done, done := done + int(is_inside.sum()))
        rows, since_seen = filled_forward((part, values), scaling, zero_filled)
        grids["values"][place] = mice.transform(rows[is_inside])[:, : len(variables)]
        grids["mask"][place] = ~np.isnan(values[is_inside])
        grids["since_seen"][place] = since_seen[is_inside]
        build.progress("imputing", done / shape[0])
    _save(build, examples, scaling, windows, variables=variables, **grids)
    return Summary()


def build_summary_view(
    build: Build,
    partition: Path,
    grid: Path,
    scaling: Path,
    windows: Windows,
    trusted: list[str],
) -> Summary:
    """It also checks that no input's latest value gives the label away."""
    examples = pl.read_parquet(partition, glob=False)
    stays, (variables, _), done = stays_of(examples), read_scaler(scaling, "hourly"), 0
    shape = pq.read_metadata(grid).num_rows, len(variables)
    latest = _on_disk(build, "latest", np.float32, *shape)
    since_seen = _on_disk(build, "since_seen", np.int16, *shape)
    for _, values, is_inside in grid_parts(stays, grid, scaling):
        place = slice(done, done := done + int(is_inside.sum()))
        latest[place], since_seen[place] = (x[is_inside] for x in carry_forward(values))
    names = [f"{variable}_{statistic}" for variable in variables for statistic in STATISTICS]
    _save(build, examples, scaling, windows, variables=names, latest=latest, since_seen=since_seen)

    ends = stays.select("stay_id", start=pl.col("hour").cum_sum() - pl.col("hour"))
    train = examples.filter(split="train")
    train = train.gather_every(train.height // _MOST_CHECKED + 1).join(ends, on="stay_id")
    values = latest[(train["start"] + train["hour"] - 1).to_numpy()]
    inputs = ((name, "last", column) for name, column in zip(variables, values.T, strict=True))
    found = giveaways(inputs, is_case(train).to_numpy(), trusted)
    return Summary(checks=[check_of(found, trusted, is_hard=True)])


def build_graph_view(
    build: Build,
    partition: Path,
    observations: Path,
    scaling: Path,
    kinds: dict[str, str],
    windows: Windows,
) -> Summary:
    examples = pl.read_parquet(partition, glob=False)
    variables, scaler = read_scaler(scaling, "events")
    most, done, first_stay = pq.read_metadata(observations).num_rows, 0, 0
    keys = _on_disk(build, "keys", np.int64, most)
    features = _on_disk(build, "features", np.float32, most, 2)
    for series in series_in_parts(observations, stays_of(examples), variables):
        place = slice(done, done := done + len(series.values))
        number = series.each((first_stay + series.stay) * len(variables) + series.variable)
        keys[place] = number * HOURS_IN_KEY + np.ceil(series.elapsed).clip(1).astype(np.int64)
        scaled = scaler.apply(series.values, series.each(series.variable))
        features[place] = np.column_stack([series.elapsed, scaled])
        first_stay += len(series.example_ids)
    events = {"event_keys": keys[:done], "event_features": features[:done]}
    flags = node_kinds(variables, kinds)
    _save(build, examples, scaling, windows, variables=variables, **events, **flags)
    return Summary()

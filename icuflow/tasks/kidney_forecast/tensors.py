"""`daily.pt`: one row per measured day, shared by all the windows that cover it.

A row holds each variable's latest value as of that day, or else its MICE estimate from that day's
values, so it knows nothing later. Interpolation needs later values: `Windows` does it per origin.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.day_keys import DAYS_IN_KEY, NEVER
from icuflow.pipeline.features.hourly import carry_forward
from icuflow.pipeline.features.imputation import MOST_ROWS, Imputer
from icuflow.pipeline.features.scaling import read_scaler
from icuflow.pipeline.features.tensor_files import save_tensors, static_features, tensors_of
from icuflow.pipeline.small_cells import shown
from icuflow.store.step import Build, Summary
from icuflow.tasks.kidney_forecast.examples import ORIGIN_KEY

_RECORDS_AT_ONCE = 5000
_KEY = pl.col("record").cast(pl.Int64) * DAYS_IN_KEY + pl.col("day_of_record")
# The spans, in measurements, of running averages that sum up a target's record so far.
_SPANS = (3, 10, 40)


@dataclass(frozen=True)
class _Days:
    keys: np.ndarray
    latest: np.ndarray
    days_since: np.ndarray


def _known_days(daily: Path, origins: pl.DataFrame) -> pl.LazyFrame:
    """The records that have an origin, up to their last one."""
    ends = origins.group_by("record").agg(end=pl.col("day_of_record").max())
    rows = pl.scan_parquet(daily, glob=False)
    if not ends.is_empty():  # lets Parquet skip to these records
        rows = rows.filter(pl.col("record").is_between(origins[0, "record"], origins[-1, "record"]))
    return rows.join(ends.lazy(), on="record").filter(pl.col("day_of_record") <= pl.col("end"))


def _filled_forward(daily: Path, origins: pl.DataFrame, variables: list[str]) -> Iterator[_Days]:
    part_of = (pl.col("record").rank("dense") // _RECORDS_AT_ONCE).alias("part")
    for part in origins.select(*ORIGIN_KEY, part_of).partition_by("part"):
        cells = (
            _known_days(daily, part)
            .filter(pl.col("concept").is_in(variables))
            .select(_KEY, pl.col("concept").cast(pl.Enum(variables)).to_physical(), "value")
            .collect()
        )
        keys, row = np.unique(cells[:, 0].to_numpy(), return_inverse=True)
        observed = np.full((len(keys), len(variables)), np.nan)
        observed[row, cells["concept"].to_numpy()] = cells["value"].to_numpy()
        [latest], [rows_since] = carry_forward(observed[None])
        source = keys[np.maximum(np.arange(len(keys))[:, None] - rows_since, 0)]
        latest[source // DAYS_IN_KEY != keys[:, None] // DAYS_IN_KEY] = np.nan  # another record
        days_since = np.where(
            np.isnan(latest), NEVER, np.minimum(keys[:, None] - source, NEVER - 1)
        )
        yield _Days(keys, latest, days_since.astype(np.int16))


def training_values(
    training: pl.DataFrame, tables: dict[str, Path]
) -> Iterator[tuple[str, str, np.ndarray]]:
    rows = _known_days(tables["grid"], training)
    for name in rows.select(pl.col("concept").unique().sort()).collect()["concept"]:
        values = rows.filter(concept=name).select("value").collect()["value"].to_numpy()
        yield "daily", name, np.sort(values)


def sample_days(
    training: pl.DataFrame, daily: Path, scaling: Path, zero_filled: list[str]
) -> tuple[np.ndarray, int]:
    variables, scaler = read_scaler(scaling, "daily")
    random, samples = np.random.default_rng(0), []
    for days in _filled_forward(daily, training, variables):
        is_drawn = random.random(len(days.keys)) < MOST_ROWS / training.height
        samples.append(scaler.apply(days.latest[is_drawn]))
    return np.concatenate(samples), len(variables)


def build_daily_tensors(
    build: Build,
    partition: Path,
    examples: Path,
    daily: Path,
    scaling: Path,
    imputer: Path,
    history_days: int,
    horizon_days: list[int],
    flags: list[str],
    zero_filled: list[str],
) -> Summary:
    origins = pl.read_parquet(partition, glob=False)
    variables, scaler = read_scaler(scaling, "daily")
    targets, target_scaler = read_scaler(scaling, "targets")
    mice, width = Imputer.load(imputer), len(variables)
    keys, values = [np.empty(0, np.int64)], [np.empty((0, width), np.float32)]
    days_since = [np.empty((0, width), np.int16)]
    for days in _filled_forward(daily, origins, variables):
        keys.append(days.keys)
        values.append(mice.transform(scaler.apply(days.latest).astype(np.float32)))
        days_since.append(days.days_since)
        build.progress("imputing", days.keys[-1] // DAYS_IN_KEY / max(1, origins[-1, "record"]))

    static = static_features(origins, scaling, ["sex"])
    static["log_time_on_record"] = np.log1p(origins["day_of_record"].to_numpy() / 30) / 3
    static |= {flag: origins["flags"].to_numpy() >> bit & 1 for bit, flag in enumerate(flags)}
    so_far = [_record_so_far(daily, origins, target) for target in targets]
    for target, record, std in zip(targets, so_far, target_scaler.std, strict=True):
        static |= {f"{target}_{name}": record[name].to_numpy() / std for name in record.columns[1:]}
    last = np.column_stack([record["last"] for record in so_far])
    spread = np.column_stack([record["spread"] for record in so_far])
    label = _labels(examples, origins.height, targets, horizon_days)
    tensors = tensors_of(
        origins,
        static,
        variables=variables,
        day_keys=np.concatenate(keys),
        day_values=np.concatenate(values),
        day_days_since=np.concatenate(days_since),
        unmeasured=np.where(
            np.isin(variables, zero_filled), scaler.apply(np.zeros(width)), np.nan
        ).astype("f4"),
        history_days=history_days,
        origin_key=origins.select(_KEY).to_series().to_numpy(writable=True),
        targets=targets,
        target_mean=target_scaler.mean.tolist(),
        target_std=target_scaler.std.tolist(),
        target_variable=np.array([variables.index(target) for target in targets]),
        horizon_days=np.array(horizon_days),
        last=target_scaler.apply(last).astype(np.float32),
        spread=(spread / target_scaler.std).astype(np.float32),
        label=target_scaler.apply(label).transpose(0, 2, 1).astype(np.float32, order="C"),
    )
    save_tensors(build.out, tensors)
    return Summary({"windows": shown(origins.height), "days stored": sum(map(len, keys))})


def _record_so_far(daily: Path, origins: pl.DataFrame, target: str) -> pl.DataFrame:
    """By origin: the last value, how far it usually moves, and its averages minus the last."""
    value = pl.col("value")
    series = (
        _known_days(daily, origins)
        .filter(concept=target)
        .sort(ORIGIN_KEY)
        .select(
            key=_KEY,
            last=value,
            spread=value.diff().abs().ewm_mean(span=_SPANS[1]).fill_null(0).over("record"),
            **{f"mean_of_{n}": (value.ewm_mean(span=n) - value).over("record") for n in _SPANS},
        )
        .collect()
    )
    return origins.select(key=_KEY).join_asof(series, on="key").drop("key")


def _labels(
    examples: Path, origins: int, targets: list[str], horizon_days: list[int]
) -> np.ndarray:
    """[origin, horizon, target], NaN where nothing was measured."""
    rows = pl.read_parquet(examples.with_stem("targets"), glob=False)
    labels = np.full((origins, len(horizon_days), len(targets)), np.nan)
    labels[
        rows["example_id"].to_numpy(),
        np.searchsorted(horizon_days, rows["horizon_days"]),
        rows["target"].cast(pl.Enum(targets)).to_physical().to_numpy(),
    ] = rows["label"].to_numpy()
    return labels

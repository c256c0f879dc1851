"""`daily.pt`: one row per measured day, shared by all the windows that cover it.

A row holds each variable's latest value as of that day, or else its MICE estimate from that day's
values, so it knows nothing later. Interpolation needs later values: `Windows` does it per origin.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.day_keys import DAYS_IN_KEY, NEVER
from icuflow.pipeline.features.hourly import carry_forward
from icuflow.pipeline.features.imputation import MOST_ROWS, Imputer, publish_imputer
from icuflow.pipeline.features.scaling import fit_variable, read_scaler
from icuflow.pipeline.features.tensor_files import save_tensors, static_features
from icuflow.pipeline.kidney.cohorts import ORIGIN_KEY
from icuflow.pipeline.store.step import Build, Summary

_RECORDS_AT_ONCE = 5000
_KEY = pl.col("record").cast(pl.Int64) * DAYS_IN_KEY + pl.col("day_of_record")
# The spans, in measurements, of running averages that sum up a target's record so far.
_SPANS = (3, 10, 40)


@dataclass(frozen=True)
class _Days:
    keys: np.ndarray
    carried: np.ndarray
    days_since: np.ndarray


def _origins(cohort: Path) -> pl.DataFrame:
    return pl.read_parquet(cohort.with_name("origins.parquet"), glob=False)


def _known_days(daily: Path, origins: pl.DataFrame) -> pl.LazyFrame:
    """The records that have an origin, up to their last one."""
    ends = origins.group_by("record").agg(end=pl.col("day_of_record").max())
    rows = pl.scan_parquet(daily, glob=False)
    if not ends.is_empty():  # lets Parquet skip to these records
        rows = rows.filter(pl.col("record").is_between(origins[0, "record"], origins[-1, "record"]))
    return rows.join(ends.lazy(), on="record").filter(pl.col("day_of_record") <= pl.col("end"))


def _carried(daily: Path, origins: pl.DataFrame, variables: list[str]) -> Iterator[_Days]:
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
        [carried], [rows_since] = carry_forward(observed[None])
        source = keys[np.maximum(np.arange(len(keys))[:, None] - rows_since, 0)]
        carried[source // DAYS_IN_KEY != keys[:, None] // DAYS_IN_KEY] = np.nan  # another record
        days_since = np.where(
            np.isnan(carried), NEVER, np.minimum(keys[:, None] - source, NEVER - 1)
        )
        yield _Days(keys, carried, days_since.astype(np.int16))


def fit_scaling(
    build: Build, cohort: Path, daily: Path, targets: list[str], extremes: str
) -> Summary:
    training = _origins(cohort).filter(split="train")
    rows = _known_days(daily, training)
    variables = rows.select(pl.col("concept").unique().sort()).collect()["concept"]
    fitted: dict[str, dict[str, dict[str, float]]] = {"daily": {}, "targets": {}}
    for name in variables:
        values = np.sort(rows.filter(concept=name).select("value").collect()["value"].to_numpy())
        fitted["daily"][name] = fit_variable(values, extremes)
        if name in targets:  # never bounded: an extreme is what we most want to forecast
            fitted["targets"][name] = fitted["daily"][name] | {"low": -1e9, "high": 1e9}
    fitted["targets"] = {name: fitted["targets"][name] for name in targets}
    fitted["static"] = {"age": fit_variable(training["age"].to_numpy(), extremes)}
    build.out.write_text(json.dumps(fitted, indent=1))
    return Summary({"variables": len(variables), "training origins": training.height})


def fit_imputer(build: Build, cohort: Path, daily: Path, scaling: Path) -> Summary:
    training = _origins(cohort).filter(split="train")
    variables, scaler = read_scaler(scaling, "daily")
    random, samples = np.random.default_rng(0), []
    for days in _carried(daily, training, variables):
        is_drawn = random.random(len(days.keys)) < MOST_ROWS / training.height
        samples.append(scaler.apply(days.carried[is_drawn]))
    return publish_imputer(build, np.concatenate(samples), len(variables))


def build_daily_tensors(
    build: Build,
    cohort: Path,
    daily: Path,
    scaling: Path,
    imputer: Path,
    history_days: int,
    horizon_days: list[int],
    flags: list[str],
    zero_filled: list[str],
) -> Summary:
    origins = _origins(cohort)
    variables, scaler = read_scaler(scaling, "daily")
    targets, target_scaler = read_scaler(scaling, "targets")
    mice, width = Imputer.load(imputer), len(variables)
    keys, values = [np.empty(0, np.int64)], [np.empty((0, width), np.float32)]
    days_since = [np.empty((0, width), np.int16)]
    for days in _carried(daily, origins, variables):
        keys.append(days.keys)
        values.append(mice.transform(scaler.apply(days.carried).astype(np.float32)))
        days_since.append(days.days_since)
        build.progress("imputing", days.keys[-1] // DAYS_IN_KEY / max(1, origins[-1, "record"]))

    static = static_features(origins, scaling)
    static["log_time_on_record"] = np.log1p(origins["day_of_record"].to_numpy() / 30) / 3
    static |= {flag: origins["flags"].to_numpy() >> bit & 1 for bit, flag in enumerate(flags)}
    so_far = [_record_so_far(daily, origins, target) for target in targets]
    for target, record, std in zip(targets, so_far, target_scaler.std, strict=True):
        static |= {f"{target}_{name}": record[name].to_numpy() / std for name in record.columns[1:]}
    last = np.column_stack([record["last"] for record in so_far])
    spread = np.column_stack([record["spread"] for record in so_far])
    label = _labels(cohort, origins, targets, horizon_days)
    save_tensors(
        build.out,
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
    return Summary({"windows": origins.height, "days stored": sum(map(len, keys))})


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
    cohort: Path, origins: pl.DataFrame, targets: list[str], horizon_days: list[int]
) -> np.ndarray:
    """[origin, horizon, target], NaN where nothing was measured."""
    rows = pl.read_parquet(cohort.with_name("targets.parquet"), glob=False)
    labels = np.full((origins.height, len(horizon_days), len(targets)), np.nan)
    labels[
        np.searchsorted(origins.select(_KEY).to_series(), rows.select(_KEY).to_series()),
        np.searchsorted(horizon_days, rows["horizon_days"]),
        rows["target"].cast(pl.Enum(targets)).to_physical().to_numpy(),
    ] = rows["label"].to_numpy()
    return labels

"""`summary.pt`: statistics of each variable over the window, for models that take a flat row."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.pipeline.features.scaling import Scaling, read_scaler
from icuflow.pipeline.features.series import Series, series_in_parts
from icuflow.pipeline.features.tensor_files import (
    Tensors,
    save_tensors,
    static_features,
    tensors_of,
)
from icuflow.store.step import Build, Summary


def build_summary(
    build: Build,
    partition: Path,
    observations: Path,
    scaling: Path,
    categories: list[str],
    zero_filled: list[str],
    states: list[str],
    length: int,
) -> Summary:
    stays = pl.read_parquet(partition, glob=False)
    variables, _ = read_scaler(scaling, "events")
    parts = series_in_parts(observations, stays, variables)
    tensors = summary_tensors(stays, parts, scaling, categories, zero_filled, states, length)
    save_tensors(build.out, tensors)
    return Summary({"features": len(tensors["variables"])})


def summary_tensors(
    stays: pl.DataFrame,
    parts: Iterable[Series],
    scaling: Scaling,
    categories: list[str],
    zero_filled: list[str],
    states: list[str],
    length: int,
) -> Tensors:
    """In clinical units, and NaN where there is no measurement to go by."""
    variables, _ = read_scaler(scaling, "events")
    is_zero_filled, is_state, rows = np.isin(variables, zero_filled), np.isin(variables, states), []
    for series in parts:
        statistics = _statistics(series, is_zero_filled, is_state, length)
        of_nothing = np.array([0 if name == "count" else np.nan for name in statistics], np.float32)
        rows.append(np.tile(of_nothing, (len(series.example_ids), len(variables), 1)))
        rows[-1][series.stay, series.variable] = np.column_stack(list(statistics.values()))
    features = np.concatenate(rows)
    names = [f"{variable}_{statistic}" for variable in variables for statistic in statistics]
    tensors = {"features": features.reshape(stays.height, len(names)), "of_nothing": of_nothing}
    return tensors_of(
        stays, static_features(stays, scaling, categories), variables=names, **tensors
    )


def _statistics(
    series: Series, is_zero_filled: np.ndarray, is_state: np.ndarray, length: int
) -> dict[str, np.ndarray]:
    """A state's means are over time, and a measurement's over its values."""
    values, time = series.values, series.elapsed
    statistics = series.statistics(values)

    held = np.flatnonzero(series.each(is_state[series.variable]))
    since, until = time[held], series.held_until(length)[held]

    def over(start: float, end: float) -> np.ndarray:
        weights = ((time >= start) & (time < end)).astype(float)
        weights[held] = (np.minimum(until, end) - np.maximum(since, start)).clip(0)
        total = series.total(values * weights)
        return np.where(is_zero_filled[series.variable], total, total / series.total(weights))

    from_mean_time = time - series.each(series.total(time) / series.counts)
    is_spread = time[series.ends] > time[series.starts]
    with np.errstate(invalid="ignore", divide="ignore"):
        slope = series.total(from_mean_time * values) / series.total(from_mean_time**2)
        over_time = np.where(is_state[series.variable], over(0, np.inf), np.nan)
        return statistics | {
            "mean": np.where(np.isnan(over_time), statistics["mean"], over_time),
            "first": values[series.starts],
            "change": statistics["last"] - values[series.starts],
            "slope": np.where(is_spread, slope, np.nan),
            "first_half": over(0, length / 2),
            "second_half": over(length / 2, np.inf),
            "last_quarter": over(length * 3 / 4, np.inf),
            "first_time": time[series.starts],
            "last_time": time[series.ends],
        }

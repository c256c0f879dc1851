"""`summary.pt`: statistics of each variable over the window, for models that take a flat row."""

from pathlib import Path

import numpy as np
import polars as pl

from icuflow.pipeline.features.observations import Series
from icuflow.pipeline.features.scaling import Scaling, read_scaler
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
    length: int,
) -> Summary:
    stays = pl.read_parquet(partition, glob=False)
    variables, _ = read_scaler(scaling, "events")
    series = Series.read(observations, stays, variables)
    tensors = summary_tensors(stays, series, scaling, categories, zero_filled, length)
    save_tensors(build.out, tensors)
    return Summary({"features": len(tensors["variables"])})


def summary_tensors(
    stays: pl.DataFrame,
    series: Series,
    scaling: Scaling,
    categories: list[str],
    zero_filled: list[str],
    length: int,
) -> Tensors:
    """In clinical units, and NaN where there is no measurement to go by."""
    variables, _ = read_scaler(scaling, "events")
    statistics = _statistics(series, np.isin(variables, zero_filled), length)
    of_nothing = np.array([0 if name == "count" else np.nan for name in statistics], np.float32)
    features = np.tile(of_nothing, (stays.height, len(variables), 1))
    features[series.stay, series.variable] = np.column_stack(list(statistics.values()))
    names = [f"{variable}_{statistic}" for variable in variables for statistic in statistics]
    tensors = {"features": features.reshape(stays.height, len(names)), "of_nothing": of_nothing}
    return tensors_of(
        stays, static_features(stays, scaling, categories), variables=names, **tensors
    )


def _statistics(series: Series, is_zero_filled: np.ndarray, length: int) -> dict[str, np.ndarray]:
    values, time = series.values, series.elapsed
    statistics = series.statistics(values)

    def over(period: np.ndarray) -> np.ndarray:
        total = series.total(values * period)
        return np.where(is_zero_filled[series.variable], total, total / series.total(period * 1.0))

    from_mean_time = time - series.each(series.total(time) / series.counts)
    is_spread = time[series.ends] > time[series.starts]
    with np.errstate(invalid="ignore", divide="ignore"):
        slope = series.total(from_mean_time * values) / series.total(from_mean_time**2)
        return statistics | {
            "first": values[series.starts],
            "change": statistics["last"] - values[series.starts],
            "slope": np.where(is_spread, slope, np.nan),
            "first_half": over(time < length / 2),
            "second_half": over(time >= length / 2),
            "last_quarter": over(time >= length * 3 / 4),
            "first_time": time[series.starts],
            "last_time": time[series.ends],
        }

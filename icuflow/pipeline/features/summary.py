"""`summary.pt`: statistics of each variable over the window, for models that take a flat row."""

from pathlib import Path

import numpy as np
import polars as pl

from icuflow.pipeline.features.observations import Series
from icuflow.pipeline.features.scaling import read_scaler
from icuflow.pipeline.features.tensor_files import save_tensors
from icuflow.pipeline.store.step import Build, Summary


def build_summary(
    build: Build,
    cohort: Path,
    observations: Path,
    scaling: Path,
    summed: list[str],
    window_hours: int,
) -> Summary:
    """In clinical units, and NaN where there is no measurement to go by."""
    stays = pl.read_parquet(cohort, glob=False)
    variables, _ = read_scaler(scaling, "events")
    series = Series.read(observations, stays["stay_id"], variables)
    statistics = _statistics(series, np.isin(variables, summed), window_hours)
    features = np.full((stays.height, len(variables), len(statistics)), np.nan, np.float32)
    features[..., list(statistics).index("count")] = 0
    features[series.stay, series.variable] = np.column_stack(list(statistics.values()))
    names = [f"{variable}_{statistic}" for variable in variables for statistic in statistics]
    flat = features.reshape(stays.height, -1)
    save_tensors(build.out, stays, scaling, variables=names, features=flat)
    return Summary({"features": len(names)})


def _statistics(series: Series, is_summed: np.ndarray, window_hours: int) -> dict[str, np.ndarray]:
    values, hours = series.values, series.hours
    statistics = series.statistics(values)

    def over(period: np.ndarray) -> np.ndarray:
        total = series.total(values * period)
        return np.where(is_summed[series.variable], total, total / series.total(period * 1.0))

    from_mean_hour = hours - series.each(series.total(hours) / series.counts)
    is_spread = hours[series.ends] > hours[series.starts]
    with np.errstate(invalid="ignore", divide="ignore"):
        slope = series.total(from_mean_hour * values) / series.total(from_mean_hour**2)
        return statistics | {
            "first": values[series.starts],
            "change": statistics["last"] - values[series.starts],
            "slope": np.where(is_spread, slope, np.nan),
            "first_half": over(hours < window_hours / 2),
            "second_half": over(hours >= window_hours / 2),
            "last_quarter": over(hours >= window_hours * 3 / 4),
            "first_hour": hours[series.starts],
            "last_hour": hours[series.ends],
        }

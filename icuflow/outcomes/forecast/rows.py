"""A forecaster's outputs as rows in clinical units, with their intervals."""

from itertools import product

import numpy as np
import polars as pl

from icuflow.models.conformal import Interval
from icuflow.models.tensor_file import TensorFile
from icuflow.training.bundle import Bundle


def forecast_rows(bundle: Bundle, data: TensorFile, rows: np.ndarray) -> pl.DataFrame:
    """For each of the rows, targets and horizons. `by_seed` is for a single model only."""
    contents, windows = data.contents, data.at(rows).inputs
    outputs = [np.empty((0, *windows.outputs, 1))]
    if len(rows):
        outputs = [part.predict(windows) for part in bundle.parts.values()]
    horizons, parts = contents["horizon_days"].tolist(), []
    for (t, target), (h, horizon) in product(enumerate(contents["targets"]), enumerate(horizons)):
        mean, std = contents["target_mean"][t], contents["target_std"][t]
        by_seed = [output[:, t, h] * std + mean for output in outputs]
        columns = {
            "row": rows,
            "last_value": windows.last[:, t].double().numpy() * std + mean,
            "spread": windows.spread[:, t].double().numpy() * std,
            "prediction": np.mean([seeds.mean(axis=1) for seeds in by_seed], axis=0),
            "by_seed": pl.Series(by_seed[0]).arr.to_list(),
        }
        parts.append(
            pl.DataFrame(columns).with_columns(
                target=pl.lit(target), horizon_days=pl.lit(horizon, pl.Int64), target_std=std
            )
        )
    return pl.concat(parts).sort("row", "target", "horizon_days")


def with_bounds(bundle: Bundle, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `low` and `high`, and drops each target and horizon that training never saw."""
    forecast, spread = rows["prediction"].to_numpy(), rows["spread"].to_numpy()
    reach, is_trained = np.full(rows.height, np.nan), np.zeros(rows.height, bool)
    for entry in bundle.calibration["intervals"]:
        is_it = (rows["target"] == entry["target"]) & (
            rows["horizon_days"] == entry["horizon_days"]
        )
        chosen = is_it.to_numpy()
        is_trained |= chosen
        if entry["interval"]:
            reach[chosen] = Interval(**entry["interval"]).half_width(
                forecast[chosen], spread[chosen]
            )
    bounds = {"low": forecast - reach, "high": forecast + reach}
    columns = (pl.Series(name, bound, nan_to_null=True) for name, bound in bounds.items())
    return rows.with_columns(columns).filter(is_trained)

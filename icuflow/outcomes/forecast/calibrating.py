"""Sets a forecaster's conformal intervals on the validation patients."""

from dataclasses import asdict
from typing import Any

import numpy as np

from icuflow.models.conformal import Interval
from icuflow.models.tensor_file import TensorFile
from icuflow.training.fitting import Calibrator


def _intervals(
    data: TensorFile, held_out: np.ndarray, forecasts: np.ndarray, coverage: float
) -> dict[str, Any]:
    """In clinical units. A target and horizon that training never saw has no entry."""
    contents, intervals = data.contents, []
    train, validation = data.holding_out(0)
    people = np.asarray(contents["subject_id"])[held_out]
    label, spread = validation.label.numpy(), validation.inputs.spread.numpy()
    for target, horizon in train.label.isfinite().any(dim=0).nonzero().tolist():
        mean, std = contents["target_mean"][target], contents["target_std"][target]
        rows = np.isfinite(label[:, target, horizon])
        forecast, truth = (x[rows, target, horizon] * std + mean for x in (forecasts, label))
        interval = Interval.fit(forecast, spread[rows, target] * std, truth, people[rows], coverage)
        intervals.append(
            {
                "target": contents["targets"][target],
                "horizon_days": int(contents["horizon_days"][horizon]),
                "interval": interval and asdict(interval),
            }
        )
    outputs = {"targets": contents["targets"], "horizon_days": contents["horizon_days"].tolist()}
    return {"coverage": coverage, **outputs, "intervals": intervals}


CALIBRATOR = Calibrator(_intervals)

"""Turns a classifier's logits into risks, and sets its threshold."""

from dataclasses import asdict
from typing import Any

import numpy as np

from icuflow.models.calibration import Calibration
from icuflow.models.inputs import Examples
from icuflow.models.tensor_file import TensorFile
from icuflow.training.fitting import Calibrator


def _fit(data: TensorFile, rows: np.ndarray, logits: np.ndarray) -> dict[str, Any]:
    held_out = data.at(rows)
    weight = None if held_out.weight is None else held_out.weight.numpy()
    gain = data.contents["gain"].numpy()[rows] if "gain" in data.contents else None
    return asdict(Calibration.fit(logits, held_out.label.numpy(), weight, gain))


def _why_unfit(train: Examples) -> str | None:
    has_both = 0 < train.label.sum() < len(train)
    return None if has_both else f"all {len(train)} training patients have one outcome"


CALIBRATOR = Calibrator(_fit, _why_unfit)

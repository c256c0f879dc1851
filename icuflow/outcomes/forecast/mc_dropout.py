"""Intervals from dropout left on, as the Eigen-Guided Transformer's paper makes them."""

from itertools import cycle, islice
from statistics import NormalDist
from typing import Any

import torch

from icuflow.models.forecasting import Forecaster
from icuflow.models.inputs import Examples
from icuflow.training.bundle import Bundle

_MC_PASSES = 50
_MC_LEVELS = (0.5, 0.8, 0.9, 0.95)


def mc_dropout_coverage(model: Bundle, examples: Examples) -> list[dict[str, Any]]:
    """How often the normal interval of 50 passes, taken from the seeds in turn, holds the truth."""
    networks = model.fits(examples.inputs) if len(examples) else []
    if not networks or not isinstance(networks[0], Forecaster):
        return []
    torch.manual_seed(0)
    turns = islice(cycle(n for n in networks if isinstance(n, Forecaster)), _MC_PASSES)
    is_measured = examples.label.isfinite()
    passes = torch.stack([network.sample(examples.inputs)[is_measured] for network in turns])
    errors, deviations = (passes.mean(dim=0) - examples.label[is_measured]).abs(), passes.std(dim=0)
    return [
        {
            "expected": level,
            "observed": (errors <= reach * deviations).double().mean().item(),
            "width_z": 2 * reach * deviations.mean().item(),
        }
        for level in _MC_LEVELS
        for reach in [NormalDist().inv_cdf((1 + level) / 2)]
    ]

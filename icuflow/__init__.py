"""Machine learning on ICU records, from raw files to evaluated models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icuflow.api import run, status
    from icuflow.datasets import load_graphs, load_hourly
    from icuflow.errors import StepFailed, UserError
    from icuflow.explaining import explain
    from icuflow.exporting import export
    from icuflow.models.classifying import Classifier, ClassifierSettings
    from icuflow.models.contract import Model
    from icuflow.predicting.model import load_model

__all__ = [
    "Classifier",
    "ClassifierSettings",
    "Model",
    "StepFailed",
    "UserError",
    "explain",
    "export",
    "load_graphs",
    "load_hourly",
    "load_model",
    "run",
    "status",
]

# Loaded on first use, so that `--help` is instant and `icuflow.models` needs only torch.
_HOMES = {
    "api": ("run", "status"),
    "datasets": ("load_graphs", "load_hourly"),
    "errors": ("StepFailed", "UserError"),
    "explaining": ("explain",),
    "exporting": ("export",),
    "models.classifying": ("Classifier", "ClassifierSettings"),
    "models.contract": ("Model",),
    "predicting.model": ("load_model",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"icuflow.{module}"), name)
    raise AttributeError(f"module 'icuflow' has no attribute {name!r}")

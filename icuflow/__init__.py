"""Machine learning on ICU records, from raw files to evaluated models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icuflow.api import run, status
    from icuflow.datasets import load_graphs, load_hourly
    from icuflow.errors import StepFailed, UserError

__all__ = ["StepFailed", "UserError", "load_graphs", "load_hourly", "run", "status"]

# Loaded on first use, so that `--help` is instant and `icuflow.models` needs only torch.
_HOMES = {
    "run": "api",
    "status": "api",
    "load_graphs": "datasets",
    "load_hourly": "datasets",
    "StepFailed": "errors",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'icuflow' has no attribute {name!r}")
    return getattr(importlib.import_module(f"icuflow.{_HOMES[name]}"), name)

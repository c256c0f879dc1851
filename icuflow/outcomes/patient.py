"""What the page about one patient is made from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.pipeline.step_settings import Grid
from icuflow.training.bundle import Bundle


@dataclass(frozen=True)
class Patient:
    bundle: Bundle
    rows: pl.DataFrame
    """Their examples, with the number of each `row`."""
    values: Path
    tensors: dict[str, Path]
    scaling: Path
    units: dict[str, str]
    states: list[str]
    treatments: list[str]
    grid: Grid | None
    threshold: float | None
    origin: str | None

    @property
    def is_hourly(self) -> bool:
        return "hours_to_event" in self.rows

    def series(self, name: str, times: Any, values: Any) -> dict[str, Any]:
        about = {"name": name, "unit": self.units.get(name, ""), "isState": name in self.states}
        return about | {"times": times.tolist(), "values": values.tolist()}

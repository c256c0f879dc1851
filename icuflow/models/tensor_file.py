"""Opens a `.pt` file as examples, mapped into memory so that parallel fits share one copy."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icuflow.models.inputs import Examples, Graphs, Hourly, Inputs, Summaries
from icuflow.models.views import GraphView, HistoryView, HourlyView, SummaryView
from icuflow.models.windows import Windows

_INPUTS: dict[str, type[Inputs]] = {
    "summary": Summaries,
    "hourly": Hourly,
    "graphs": Graphs,
    "history": Hourly,
    "daily": Windows,
}
_VIEWS: dict[str, type[Inputs]] = {
    "summary": SummaryView,
    "hourly": HourlyView,
    "graphs": GraphView,
    "history": HistoryView,
}


class TensorFile:
    def __init__(self, file: Path | dict[str, Any], representation: str) -> None:
        """`file` may also be what one would hold."""
        self.contents: dict[str, Any] = (
            file if isinstance(file, dict) else torch.load(file, weights_only=True, mmap=True)
        )
        kind = _INPUTS[representation]
        if "window" in self.contents:  # then its lists are by stay
            kind, stay = _VIEWS[representation], self.contents["stay"].numpy()
            lists = {name: self.contents[name] for name in ("split", "subject_id")}
            self.contents |= {name: np.array(x, object)[stay] for name, x in lists.items()}
        names = self.contents.keys() & {field.name for field in fields(kind)}
        inputs = kind(**{name: self.contents[name] for name in names})
        lengths = self.contents.get("length_of_stay_days", torch.full((len(inputs),), torch.nan))
        self.all = Examples(
            inputs, self.contents["label"], lengths, weight=self.contents.get("weight")
        )
        self.folds: np.ndarray = self.contents["fold"].numpy()
        """0 for validation patients, 1 to 4 for training patients, and -1 for the others."""

    def rows(self, *splits: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.contents["split"], splits))

    def at(self, rows: np.ndarray) -> Examples:
        return self.all.take(torch.from_numpy(rows))

    def examples(self, *splits: str) -> Examples:
        return self.at(self.rows(*splits))

    def holding_out(self, fold: int) -> tuple[Examples, Examples]:
        """The patients that one fit trains on, and those that it validates on."""
        is_held_out = self.folds == fold
        train, validation = map(np.flatnonzero, ((self.folds >= 0) & ~is_held_out, is_held_out))
        return self.at(train), self.at(validation)

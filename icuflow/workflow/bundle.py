"""A model bundle: a folder of JSON and plain arrays, with no pickle and no patient rows."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError

from icuflow.errors import UserError
from icuflow.models import catalog
from icuflow.models.contract import Model
from icuflow.models.inputs import Examples, Graphs, Hourly, Inputs, Summaries
from icuflow.models.windows import Windows
from icuflow.pipeline.settings import explain, require_known

FORMAT = 1
_INPUTS: dict[str, type[Inputs]] = {
    "summary": Summaries,
    "hourly": Hourly,
    "graphs": Graphs,
    "daily": Windows,
}


def parse_settings(kind: type[Model], given: dict[str, Any], location: tuple[str, ...] = ()) -> Any:
    """The model's defaults, then its `preset` if one is named, then the rest of what is given."""
    where, given = ".".join(location), dict(given)
    if "preset" in given:
        preset = str(given.pop("preset"))
        require_known(f"{where}.preset", [preset], kind.presets)
        given = {**kind.presets[preset], **given}
    require_known(where, given, [known.name for known in fields(kind.Settings)])
    try:
        return TypeAdapter(kind.Settings).validate_python(given)
    except ValidationError as error:
        raise UserError(explain(error, location)) from None


class TensorFile:
    def __init__(self, path: Path, representation: str) -> None:
        self.contents: dict[str, Any] = torch.load(path, weights_only=True, mmap=True)
        self._examples = Examples.from_file(self.contents, _INPUTS[representation])

    def rows(self, *splits: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.contents["split"], splits))

    def examples(self, *splits: str) -> Examples:
        return self._examples.take(torch.from_numpy(self.rows(*splits)))


@dataclass(frozen=True)
class Bundle:
    family: catalog.Family
    model: str
    settings: dict[str, Any]
    members: list[str]
    """Each seed's file of weights or, in an ensemble, each model's folder."""
    calibration: dict[str, Any] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        (folder / "bundle.json").write_text(
            json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
        )

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        saved = json.loads((folder / "bundle.json").read_bytes())
        if saved.pop("format") > FORMAT:
            raise UserError(f"{folder} was made by a later icuflow. Upgrade to open it.")
        return cls(**saved)

    @property
    def representation(self) -> str:
        return catalog.representation_of(self.family, self.model)

    def seeds(self, folder: Path, inputs: Inputs) -> Iterator[Model]:
        kind = catalog.model_class(self.family, self.model)
        for member in self.members:
            model = kind(parse_settings(kind, self.settings), inputs.first())
            with np.load(folder / member, allow_pickle=False) as state:
                model.restore(state)
            yield model

    def predict(self, folder: Path, inputs: Inputs) -> np.ndarray:
        """Before calibration, with the seeds along the last axis."""
        outputs = [model.predict(inputs).double() for model in self.seeds(folder, inputs)]
        return torch.stack(outputs, dim=-1).numpy()


def write_ensemble(
    folder: Path, family: catalog.Family, members: dict[str, Path], calibration: dict[str, Any]
) -> None:
    for name, member in members.items():
        shutil.copytree(member, folder / name, ignore=shutil.ignore_patterns("manifest.json", ".*"))
    Bundle(family, "ensemble", {}, sorted(members), calibration).write(folder)

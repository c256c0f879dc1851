"""A model bundle: a folder of JSON and plain arrays, with no pickle and no patient rows."""

import json
import shutil
import zipfile
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError

from icuflow.errors import UserError
from icuflow.files import read_json
from icuflow.models.catalog import Entry, Family
from icuflow.models.contract import Model
from icuflow.models.devices import chosen_device
from icuflow.models.inputs import Inputs
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.settings import explain, require_known

FORMAT = 2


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


@dataclass(frozen=True)
class Bundle:
    folder: Path
    family: Family
    model: str
    settings: dict[str, Any]
    members: list[str]
    """Each seed's file of weights or, in an ensemble, each model's folder."""
    seeds: list[int] = field(default_factory=list)
    folds: list[int] = field(default_factory=list)
    """The fold that each seed held out."""
    calibration: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT
    device: str = "cpu"
    """Where networks score."""

    def write(self) -> None:
        saved = asdict(self)
        del saved["folder"], saved["device"]
        (self.folder / "bundle.json").write_text(json.dumps(saved, indent=1))

    @classmethod
    def read(cls, folder: Path, device: str = "cpu") -> Bundle:
        try:
            saved = json.loads((folder / "bundle.json").read_bytes())
            if saved["format"] > FORMAT:
                raise UserError(f"{folder} was made by a later icuflow. Upgrade to open it.")
            return cls(folder, **saved, device=device)
        except FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError:
            raise UserError(
                f"{folder} is not a whole bundle. A workspace has them in tasks/TASK/models/."
            ) from None

    @cached_property
    def parts(self) -> dict[str, Bundle]:
        """The models of an ensemble, or else this one alone."""
        if self.model != "ensemble":
            return {self.folder.name: self}
        return {name: Bundle.read(self.folder / name, self.device) for name in self.members}

    def preprocessing(self) -> dict[str, Any]:
        """Its `definitions`, its `scaling` and any `imputer`, in the bundle's own format."""
        found = {}
        for name in ("definitions", "scaling", "imputer"):
            paths = [part.folder / f"{name}.json" for part in self.parts.values()]
            for path in [path for path in paths if path.exists()][:1]:
                try:
                    found[name] = read_json(path)
                except ValueError:
                    raise UserError(f"{path} is damaged.") from None
            if name not in found and name != "imputer":
                raise UserError(f"The bundle {self.folder} lacks {name}.json.")
        return found

    @property
    def entry(self) -> Entry:
        return Entry(self.family, self.model)

    @property
    def representation(self) -> str:
        return self.entry.representation

    @cached_property
    def _loaded(self) -> list[Model]:
        return []

    def fits(self, example: Inputs) -> list[Model]:
        """One for each seed, loaded on first use. The example gives the sizes."""
        kind = self.entry.load()
        for member in self.members[len(self._loaded) :]:
            model = kind(parse_settings(kind, self.settings), example.first())
            try:
                with np.load(self.folder / member, allow_pickle=False) as state:
                    model.restore(state)
            except FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile:
                raise UserError(f"{self.folder / member} is missing or damaged.") from None
            if isinstance(model, torch.nn.Module) and model.can_use_gpu:
                model.to(chosen_device(self.device))
            self._loaded.append(model)
        return self._loaded

    def predict(self, inputs: Inputs) -> np.ndarray:
        """Before calibration, with the seeds along the last axis."""
        outputs = [model.predict(inputs).double() for model in self.fits(inputs)]
        return torch.stack(outputs, dim=-1).numpy()

    def held_out(self, data: TensorFile) -> tuple[np.ndarray, np.ndarray]:
        """The rows that some seed was not trained on, and the mean output of those seeds."""
        fits, rows, outputs = self.fits(data.all.first()), [], []
        for fold in sorted(set(self.folds)):
            rows.append(np.flatnonzero(data.folds == fold))
            inputs = data.at(rows[-1]).inputs
            blind = [fit for fit, held in zip(fits, self.folds, strict=True) if held == fold]
            outputs.append(torch.stack([fit.predict(inputs).double() for fit in blind]).mean(dim=0))
        return np.concatenate(rows), torch.cat(outputs).numpy()


def write_ensemble(
    folder: Path,
    members: dict[str, Path],
    calibration: dict[str, Any],
    weights: list[float],
) -> None:
    for name, member in members.items():
        shutil.copytree(member, folder / name, ignore=shutil.ignore_patterns("manifest.json", ".*"))
    family, settings = Bundle.read(member).family, {"weights": weights}
    Bundle(folder, family, "ensemble", settings, list(members), calibration=calibration).write()

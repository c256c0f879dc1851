"""A model bundle: a folder of JSON and plain arrays, with no pickle and no patient rows."""

import io
import json
import zipfile
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from icuflow.errors import UserError
from icuflow.models.catalog import Entry, Family
from icuflow.models.contract import Model
from icuflow.models.devices import chosen_device
from icuflow.models.inputs import Inputs
from icuflow.models.tensor_file import TensorFile
from icuflow.models.validation_metrics import mean_error
from icuflow.pipeline.profiles.profile import Profile
from icuflow.pipeline.settings import explain, require_known
from icuflow.pipeline.small_cells import FEWEST
from icuflow.training.bundle_files import FORMAT, Files, damaged, read_files, write_files
from icuflow.training.model_card import model_card

_NOT_SAVED = ("folder", "files", "device")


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
    """A snapshot: it holds its files' content, and never looks at the folder again."""

    folder: Path
    files: Files = field(repr=False)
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

    def write(self, title: str, figures: dict[str, float]) -> None:
        """The title and the held-out figures are for its model card."""
        saved = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _NOT_SAVED}
        about, profile = self.document("definitions")["about"], Profile.of(self.document("profile"))
        texts = {
            "bundle.json": json.dumps(saved, indent=1),
            "model-card.md": model_card(title, about, profile, figures),
        }
        write_files(self.folder, self.files | {name: x.encode() for name, x in texts.items()})

    @classmethod
    def read(cls, folder: Path, device: str = "cpu") -> Bundle:
        return cls._of(folder, read_files(folder), device)

    @classmethod
    def _of(cls, folder: Path, files: Files, device: str) -> Bundle:
        try:
            return cls(folder, files, **json.loads(files["bundle.json"]), device=device)
        except ValueError, KeyError, TypeError:
            raise damaged(folder / "bundle.json") from None

    @cached_property
    def parts(self) -> dict[str, Bundle]:
        """The models of an ensemble, or else this one alone."""
        if self.model != "ensemble":
            return {self.folder.name: self}
        split = [(*path.partition("/"), content) for path, content in self.files.items()]
        return {
            name: self._of(
                self.folder / name, {x[2]: x[3] for x in split if x[0] == name}, self.device
            )
            for name in self.members
        }

    def has(self, document: str) -> bool:
        return any(f"{document}.json" in part.files for part in self.parts.values())

    def document(self, name: str) -> Any:
        """Such as its `definitions` or `scaling`, in the bundle's own format."""
        file, parts = f"{name}.json", self.parts.values()
        holder = next((part for part in parts if file in part.files), self)
        try:
            return json.loads(holder.files[file])
        except ValueError, KeyError:
            raise damaged(holder.folder / file) from None

    @property
    def entry(self) -> Entry:
        return Entry(self.family, self.model)

    @property
    def representation(self) -> str:
        return self.entry.representation

    @cached_property
    def contents(self) -> tuple[type[Model], list[dict[str, np.ndarray]]]:
        """Of a single model: its class, and each seed's arrays."""
        states = []
        for member in self.members:
            try:
                states.append(dict(np.load(io.BytesIO(self.files[member]), allow_pickle=False)))
            except KeyError, ValueError, EOFError, OSError, zipfile.BadZipFile:
                raise damaged(self.folder / member) from None
        return self.entry.load(), states

    @cached_property
    def _loaded(self) -> list[Model]:
        return []

    def fits(self, example: Inputs) -> list[Model]:
        """One for each seed, made on first use. The example gives the sizes."""
        kind, states = self.contents
        for state in states[len(self._loaded) :]:
            model = kind(parse_settings(kind, self.settings), example.first())
            model.restore(state)
            if isinstance(model, torch.nn.Module) and model.can_use_gpu:
                model.to(chosen_device(self.device))
            self._loaded.append(model)
        return self._loaded

    def predict(self, inputs: Inputs) -> np.ndarray:
        """Before calibration, with the seeds along the last axis."""
        return _outputs(self.fits(inputs), inputs).numpy()

    def held_out(self, data: TensorFile) -> tuple[np.ndarray, np.ndarray]:
        """The rows that some seed was not trained on, and the mean output of those seeds."""
        fits, rows, outputs = self.fits(data.all.first()), [], []
        for fold in sorted(set(self.folds)):
            rows.append(np.flatnonzero(data.folds == fold))
            blind = [fit for fit, held in zip(fits, self.folds, strict=True) if held == fold]
            outputs.append(_outputs(blind, data.at(rows[-1]).for_scoring).mean(dim=-1))
        return np.concatenate(rows), torch.cat(outputs).numpy()


def _outputs(fits: list[Model], inputs: Inputs) -> Tensor:
    return torch.cat(
        [torch.stack([fit.predict(x).double() for fit in fits], dim=-1) for x in inputs.parts()]
    )


def held_out_figures(
    outputs: np.ndarray, label: np.ndarray, people: int, weight: np.ndarray | Tensor | None = None
) -> dict[str, float]:
    """There are none for so few patients that their number could be worked out."""
    is_binary = label.ndim == 1 and np.isin(label, (0, 1)).all()
    if people < FEWEST or (is_binary and min(label.sum(), (1 - label).sum()) < FEWEST):
        return {}
    if label.ndim > 1:
        error = mean_error(torch.tensor(outputs), torch.tensor(label)).item()
        return {"Mean absolute error, in standard deviations": error}
    if not is_binary:
        correlation = pl.select(pl.corr(pl.Series(outputs), pl.Series(label), method="spearman"))
        return {"Rank correlation": correlation.fill_nan(0).item()}
    from sklearn.metrics import roc_auc_score  # it takes a second, which scoring need not wait for

    return {"AUROC": float(roc_auc_score(label, outputs, sample_weight=weight))}

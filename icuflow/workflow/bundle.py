"""A model bundle: a folder of JSON and plain arrays, with no pickle and no patient rows."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from icuflow.errors import UserError
from icuflow.models import catalog
from icuflow.models.calibration import Calibration
from icuflow.models.contract import Model
from icuflow.models.inputs import Inputs
from icuflow.pipeline.settings import explain, require_known

FORMAT = 1


def parse_settings(model: str, given: dict[str, Any], location: tuple[str, ...] = ()) -> Any:
    """The model's defaults, then its `preset` if one is named, then the rest of what is given."""
    kind, where, given = catalog.model_class(model), ".".join(location), dict(given)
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
    model: str
    settings: dict[str, Any]
    members: list[str]
    """Each seed's file of weights or, in an ensemble, each model's folder."""
    calibration: Calibration = field(default_factory=Calibration)

    def write(self, folder: Path) -> None:
        (folder / "bundle.json").write_text(
            json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
        )

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        saved = json.loads((folder / "bundle.json").read_bytes())
        if saved.pop("format") > FORMAT:
            raise UserError(f"{folder} was made by a later icuflow. Upgrade to open it.")
        return cls(calibration=Calibration(**saved.pop("calibration")), **saved)

    def seed_logits(self, folder: Path, inputs: Inputs) -> np.ndarray:
        """[stay, seed], before calibration."""
        columns = []
        for member in self.members:
            model = new_model(self.model, self.settings, inputs)
            with np.load(folder / member, allow_pickle=False) as state:
                model.restore(state)
            columns.append(model.logits(inputs).double().numpy())
        return np.column_stack(columns)


def new_model(name: str, settings: dict[str, Any], inputs: Inputs) -> Model:
    return catalog.model_class(name)(parse_settings(name, settings), inputs.first())

"""The baseline that every forecast must beat: nothing changes."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from icuflow.models.contract import Curve, Fit, Model, NoSettings
from icuflow.models.inputs import Examples
from icuflow.models.windows import Windows


class LastValue(Model):
    representation = "daily"
    title = "the last value"
    is_random = False

    def __init__(self, settings: NoSettings, example: Windows) -> None:
        pass

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        return []

    def predict(self, inputs: Windows) -> Tensor:
        return inputs.last[..., None].expand(-1, *inputs.outputs)

    def state(self) -> dict[str, np.ndarray]:
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        pass

"""The base of all neural networks. `classifying.py` and `forecasting.py` add their losses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icuflow.models import trainer
from icuflow.models.contract import Curve, Fit, Model
from icuflow.models.inputs import Examples
from icuflow.models.validation_metrics import scores_of

_STAYS_AT_ONCE = {"cpu": 128, "cuda": 1024}


class Network(trainer.Trainable, Model):
    can_use_gpu = True
    takes_weights = True
    takes_ranks = True
    sample_megabytes = None

    def validation_scores(self, validation: Examples) -> dict[str, float]:
        return scores_of(self.predict(validation.inputs), validation.label)

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        return trainer.train(self, train, validation, fit)

    def predict(self, inputs: Any) -> Tensor:
        if self.training:
            self.eval()
        return self.in_batches(inputs)

    @torch.inference_mode()
    def in_batches(self, inputs: Any) -> Tensor:
        device = self.device
        most = _STAYS_AT_ONCE[device.type] * getattr(self.settings, "run_length", 1)
        if len(inputs) <= most:
            return self(inputs.to(device)).cpu()
        if trainer.fits_on(device, inputs.bytes):
            inputs = inputs.to(device)
        parts = torch.arange(len(inputs), device=inputs.static.device).split(most)
        return torch.cat([self(inputs.take(part).to(device)) for part in parts]).cpu()

    def state(self) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy() for name, value in self.state_dict().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.from_numpy(value) for name, value in state.items()})

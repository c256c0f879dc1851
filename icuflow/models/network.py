"""The base of the neural networks: a subclass gives its layers and `forward`.

The loss and validation here are a classifier's; `forecasting.py` has those of a forecaster.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from icuflow.models import trainer
from icuflow.models.contract import Curve, Fit, Model
from icuflow.models.inputs import Examples

_STAYS_AT_ONCE = 128


class Network(nn.Module, Model):
    def __init__(self, settings: trainer.TrainingSettings) -> None:
        super().__init__()
        self.settings = settings

    def loss(self, batch: Examples) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(self(batch.inputs), batch.label)

    def validation_scores(self, validation: Examples) -> dict[str, float]:
        logits, label = self.predict(validation.inputs), validation.label.cpu()
        loss = nn.functional.binary_cross_entropy_with_logits(logits, label)
        scores = {"validation_loss": loss.item()}
        if 0 < label.sum() < len(label):
            scores["validation_auroc"] = float(roc_auc_score(label, logits))
        return scores

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        return trainer.train(self, train, validation, fit)

    def predict(self, inputs: Any) -> Tensor:
        self.eval()
        return self.in_batches(inputs)

    @torch.no_grad()
    def in_batches(self, inputs: Any) -> Tensor:
        device = trainer.best_device()
        inputs = inputs.to(device)
        self.to(device)
        parts = torch.arange(len(inputs), device=device).split(_STAYS_AT_ONCE)
        return torch.cat([self(inputs.take(part)) for part in parts]).cpu()

    def state(self) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy() for name, value in self.state_dict().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.from_numpy(value) for name, value in state.items()})

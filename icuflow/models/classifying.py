"""The base of the classifying networks: a subclass gives its layers, and logits from `forward`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from icuflow.models.contract import Curve, Fit, require_within
from icuflow.models.imbalance import Imbalance, balanced_draw, positive_weight, resample
from icuflow.models.inputs import Examples, Hourly
from icuflow.models.network import Network
from icuflow.models.trainer import TrainingSettings

# The papers' own training. AdamW with no decay is Adam.
COI_PROTOCOL = {
    "imbalance": "tsmote",
    "input_dropout": 0.0,
    "weight_decay": 0.0,
    "clip_norm": 0.0,
    "averaged_epochs": 0.0,
    "epochs": 500,
    "patience": 10,
}
CT_HEG_PROTOCOL = {
    "input_dropout": 0.0,
    "learning_rate": 1e-3,
    "weight_decay": 1e-4,
    "averaged_epochs": 0.0,
    "epochs": 80,
    "patience": 10,
}


@dataclass(frozen=True)
class ClassifierSettings(TrainingSettings):
    learning_rate: float = 3e-3
    imbalance: Imbalance = "none"
    input_dropout: float = 0.3
    """The share of inputs hidden, for the whole stay, in each training step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 0, 0.95, "input_dropout")


class Classifier(Network):
    settings: ClassifierSettings
    positive_weight: Tensor | None = None
    windows_per_epoch: ClassVar[int] = 20_000
    """Of an hourly task, unless `examples_per_epoch` is set."""

    @classmethod
    def design(
        cls, settings: Any, train: Examples, try_out: Callable[[Any], Curve]
    ) -> tuple[Any, dict[str, Any]]:
        if train.is_view and settings.examples_per_epoch == TrainingSettings.examples_per_epoch:
            settings = replace(settings, examples_per_epoch=cls.windows_per_epoch)
        return settings, {}

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        if self.settings.imbalance == "weighted":
            self.positive_weight = positive_weight(train.label).to(fit.device)
        elif self.settings.imbalance != "balanced":  # which is drawn afresh for each epoch
            train = resample(train, self.settings.imbalance, fit.seed)
        return super().fit(train, validation, fit)

    def epoch_order(self, label: Tensor) -> Tensor:
        if self.settings.imbalance == "balanced":
            return balanced_draw(label)
        return super().epoch_order(label)

    def cross_entropy(self, logits: Tensor, label: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(logits, label, pos_weight=self.positive_weight)

    def loss(self, batch: Examples) -> Tensor:
        return self.cross_entropy(self(batch.inputs), batch.label)

    def hide_some(self, features: Tensor) -> Tensor:
        """Input dropout for [stay, step, feature]."""
        if not (self.training and self.settings.input_dropout):
            return features
        return features * nn.functional.dropout(
            torch.ones_like(features[:, :1]), self.settings.input_dropout
        )


class SequenceClassifier(Classifier):
    """A subclass gives `logits`, from [stay, step, feature]."""

    def __init__(self, settings: Any, example: Hourly) -> None:
        super().__init__(settings)
        _, self.steps, self.features = example.flat().shape

    def logits(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, inputs: Hourly) -> Tensor:
        return self.logits(self.hide_some(inputs.flat())).reshape(-1)

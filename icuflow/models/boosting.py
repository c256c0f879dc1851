"""What the LightGBM classifier and forecaster share."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import lightgbm
import numpy as np
import torch
from torch import Tensor

from icuflow.models.contract import Curve, Fit, Model, require_within

Table = tuple[Tensor, Tensor]
"""Features and labels."""


@dataclass(frozen=True)
class BoostingSettings:
    """LightGBM's own parameters, under its names."""

    num_iterations: int = 3000
    early_stopping_round: int = 150
    learning_rate: float = 0.03
    num_leaves: int = 16
    min_data_in_leaf: int = 20
    feature_fraction: float = 0.2
    bagging_fraction: float = 0.8
    lambda_l2: float = 10.0
    extra_trees: bool = True

    def __post_init__(self) -> None:
        require_within(self, 1, 1e6, "num_iterations", "early_stopping_round", "min_data_in_leaf")
        require_within(self, 1e-6, 1, "learning_rate", "feature_fraction", "bagging_fraction")
        require_within(self, 2, 4096, "num_leaves")
        require_within(self, 0, 1e6, "lambda_l2")


class Boosted(Model):
    """One booster for each named output."""

    def __init__(self, settings: BoostingSettings, example: Any) -> None:
        self.settings = settings
        self.boosters: dict[str, lightgbm.Booster] = {}

    def boost(
        self,
        output: str,
        objective: dict[str, Any],
        train: Table,
        validation: Table,
        fit: Fit,
        weight: Tensor | None = None,
    ) -> Curve:
        own = {field.name: getattr(self.settings, field.name) for field in fields(BoostingSettings)}
        parameters = own | {
            **objective,
            "bagging_freq": 1,
            "max_bin": 63,
            # In a very small cohort the usual leaf would allow no split at all.
            "min_data_in_leaf": min(self.settings.min_data_in_leaf, max(1, len(train[1]) // 8)),
            "seed": fit.seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        history: dict[str, Any] = {}
        fitting, stopping = (lightgbm.Dataset(x.numpy(), y.numpy()) for x, y in (train, validation))
        fitting.set_weight(None if weight is None else weight.numpy())
        self.boosters[output] = lightgbm.train(
            parameters,
            fitting,
            valid_sets=[stopping],
            callbacks=[lightgbm.record_evaluation(history)],
        )
        [losses] = history["valid_0"].values()
        rounds = list(enumerate(losses, start=1))[::20]
        return [{"step": step, "validation_loss": float(loss)} for step, loss in rounds]

    def raw_score(self, output: str, features: Tensor) -> Tensor:
        return torch.tensor(self.boosters[output].predict(features.numpy(), raw_score=True))

    def state(self) -> dict[str, np.ndarray]:
        texts = {name: booster.model_to_string() for name, booster in self.boosters.items()}
        return {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        texts = {name: array.tobytes().decode() for name, array in state.items()}
        self.boosters = {name: lightgbm.Booster(model_str=text) for name, text in texts.items()}

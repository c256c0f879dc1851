"""Gradient-boosted trees on summary features, which may be missing."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import lightgbm
import numpy as np
import torch
from torch import Tensor

from icuflow.models.contract import Curve, Fit, Model, require_within
from icuflow.models.inputs import Examples, Summaries


@dataclass(frozen=True)
class LightGBMSettings:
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


class LightGBM(Model):
    representation = "summary"
    Settings = LightGBMSettings

    def __init__(self, settings: LightGBMSettings, example: Summaries) -> None:
        self.settings = settings

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        assert isinstance(train.inputs, Summaries) and isinstance(validation.inputs, Summaries)
        parameters = asdict(self.settings) | {
            "objective": "binary",
            "bagging_freq": 1,
            "max_bin": 63,
            # In a very small cohort the usual leaf would allow no split at all.
            "min_data_in_leaf": min(self.settings.min_data_in_leaf, max(1, len(train) // 8)),
            "seed": fit.seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        history: dict[str, Any] = {}
        self.booster = lightgbm.train(
            parameters,
            lightgbm.Dataset(train.inputs.flat().numpy(), train.label.numpy()),
            valid_sets=[
                lightgbm.Dataset(validation.inputs.flat().numpy(), validation.label.numpy())
            ],
            callbacks=[
                lightgbm.record_evaluation(history),
                lambda env: fit.progress(env.iteration + 1, env.end_iteration),
            ],
        )
        losses = list(enumerate(history["valid_0"]["binary_logloss"], start=1))
        return [{"step": step, "validation_loss": float(loss)} for step, loss in losses[::20]]

    def logits(self, inputs: Summaries) -> Tensor:
        return torch.tensor(self.booster.predict(inputs.flat().numpy(), raw_score=True))

    def state(self) -> dict[str, np.ndarray]:
        return {"trees": np.frombuffer(self.booster.model_to_string().encode(), np.uint8)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.booster = lightgbm.Booster(model_str=state["trees"].tobytes().decode())

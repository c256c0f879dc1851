"""Gradient-boosted trees on summary features, which may be missing."""

from dataclasses import dataclass

from torch import Tensor

from icuflow.models.boosting import Boosted, BoostingSettings
from icuflow.models.contract import Curve, Fit
from icuflow.models.imbalance import FlatImbalance, resample
from icuflow.models.inputs import Examples, Summaries


@dataclass(frozen=True)
class LightGBMSettings(BoostingSettings):
    imbalance: FlatImbalance = "none"


class LightGBM(Boosted):
    representation = "summary"
    title = "LightGBM"
    takes_weights = True
    takes_ranks = True
    sample_megabytes = 400
    Settings = LightGBMSettings
    settings: LightGBMSettings

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        train = resample(train, self.settings.imbalance, fit.seed)
        fitting, stopping = ((part.inputs.flat(), part.label) for part in (train, validation))
        objective = {"objective": "binary", "is_unbalance": self.settings.imbalance == "weighted"}
        if train.has_ranks:
            objective = {"objective": "cross_entropy"}
        return self.boost("logit", objective, fitting, stopping, fit, train.weight)

    def predict(self, inputs: Summaries) -> Tensor:
        return self.raw_score("logit", inputs.flat())

"""Gradient-boosted trees on summary features, which may be missing."""

from torch import Tensor

from icuflow.models.boosting import Boosted, BoostingSettings
from icuflow.models.contract import Curve, Fit
from icuflow.models.inputs import Examples, Summaries


class LightGBM(Boosted):
    representation = "summary"
    Settings = BoostingSettings

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        fitting, stopping = ((part.inputs.flat(), part.label) for part in (train, validation))
        return self.boost("logit", "binary", fitting, stopping, fit)

    def predict(self, inputs: Summaries) -> Tensor:
        return self.raw_score("logit", inputs.flat())

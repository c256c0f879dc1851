"""Gradient-boosted trees for the change from the last value, one for each target and horizon."""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from icuflow.models.boosting import Boosted, BoostingSettings
from icuflow.models.contract import Curve, Fit
from icuflow.models.forecasting import MOST_VALIDATION_WINDOWS
from icuflow.models.inputs import Examples
from icuflow.models.windows import Windows

_MOST_WINDOWS = 250_000
_CELLS_AT_ONCE = 1_000_000
_EARLIER_VALUES = 5


@dataclass(frozen=True)
class ForecastBoostingSettings(BoostingSettings):
    num_iterations: int = 1000
    early_stopping_round: int = 60
    learning_rate: float = 0.05
    min_data_in_leaf: int = 100
    feature_fraction: float = 0.5


def _summarise(windows: Windows) -> Tensor:
    values, mask, days_since = windows.dense()
    latest, days = values[:, -1], values.shape[1]
    distance = torch.where(mask, values - latest[:, None], torch.nan)
    columns = [windows.static, windows.last, latest, days_since[:, -1], mask.sum(dim=1)]
    columns += [distance[:, -max(2, days // part) :].nanmean(dim=1) for part in (1, 2, 6, 24)]

    own, own_mask = distance[..., windows.target_variable], mask[..., windows.target_variable]
    columns += [own.nanmedian(dim=1).values, own.abs().nanmean(dim=1)]
    columns += [own.nan_to_num().amin(dim=1), own.nan_to_num().amax(dim=1)]
    from_end = own_mask.flip(1).cumsum(dim=1).flip(1)
    days_ago = torch.arange(days - 1, -1, -1)[:, None]
    for position in range(2, 2 + _EARLIER_VALUES):
        is_it = own_mask & (from_end == position)
        columns += [torch.where(is_it, x, torch.nan).nanmean(dim=1) for x in (own, days_ago)]
    return torch.cat(columns, dim=1)


def _features(windows: Windows) -> Tensor:
    at_once = max(1, _CELLS_AT_ONCE // (windows.history_days * windows.day_values.shape[1]))
    return torch.cat(
        [_summarise(windows.take(p)) for p in torch.arange(len(windows)).split(at_once)]
    )


class LightGBM(Boosted):
    representation = "daily"
    title = "LightGBM"
    Settings = ForecastBoostingSettings

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        parts = (
            train.at_most(_MOST_WINDOWS, fit.seed),
            validation.at_most(MOST_VALIDATION_WINDOWS),
        )
        tables = [(_features(p.inputs), p.label - p.inputs.last[..., None]) for p in parts]
        curves = []
        for target, horizon in product(*map(range, train.inputs.outputs)):
            changes = [(x, change[:, target, horizon]) for x, change in tables]
            fitting, stopping = ((x[y.isfinite()], y[y.isfinite()]) for x, y in changes)
            if len(fitting[1]) > 1 and len(stopping[1]):
                output = f"{target}-{horizon}"
                curves.append(self.boost(output, {"objective": "l1"}, fitting, stopping, fit))
                fit.progress(len(curves) / train.label[0].numel())
        return curves[0] if curves else []

    def predict(self, inputs: Windows) -> Tensor:
        forecast = inputs.last[..., None].repeat(1, 1, len(inputs.horizon_days))
        for part in torch.arange(len(inputs)).split(_MOST_WINDOWS):
            features = _features(inputs.take(part))
            for output in self.boosters:
                target, horizon = map(int, output.split("-"))
                forecast[part, target, horizon] += self.raw_score(output, features).float()
        return forecast

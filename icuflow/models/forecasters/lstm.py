"""A stacked LSTM, read out at the last step."""

from dataclasses import dataclass

from torch import Tensor, nn

from icuflow.models.contract import require_within
from icuflow.models.forecasting import Forecaster, ForecastSettings, with_static
from icuflow.models.windows import Windows


@dataclass(frozen=True)
class LstmSettings(ForecastSettings):
    width: int = 48
    layers: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 16, "layers")


class Lstm(Forecaster):
    representation = "daily"
    title = "an LSTM"
    Settings = LstmSettings

    def __init__(self, settings: LstmSettings, example: Windows) -> None:
        super().__init__(settings, example)
        size = settings.width
        self.lstm = nn.LSTM(self.features + self.statics, size, settings.layers, batch_first=True)
        self.output = nn.Sequential(
            nn.Dropout(settings.dropout), nn.Linear(size, self.targets * self.horizons)
        )

    def change(self, steps: Tensor, static: Tensor) -> Tensor:
        return self.output(self.lstm(with_static(steps, static))[0][:, -1])

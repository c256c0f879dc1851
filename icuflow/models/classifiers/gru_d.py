"""GRU-D (Che et al., 2018): an unmeasured value decays toward the mean, and the state toward zero.

It takes nothing imputed. The static features join the final state.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from icuflow.models.classifying import CT_HEG_PROTOCOL, Classifier, ClassifierSettings
from icuflow.models.contract import require_within
from icuflow.models.inputs import Hourly

# Waits are counted in units of this many steps, so that decays start neither at 0 nor at 1.
STEPS_PER_UNIT = 24


@dataclass(frozen=True)
class GruDSettings(ClassifierSettings):
    hidden_size: int = 48

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "hidden_size")


class GruD(Classifier):
    representation = "hourly"
    title = "GRU-D"
    Settings = GruDSettings
    # Table 2 of the CT-HEG paper.
    presets = {"paper": CT_HEG_PROTOCOL | {"hidden_size": 256, "dropout": 0.3, "batch_size": 64}}

    def __init__(self, settings: GruDSettings, example: Hourly) -> None:
        super().__init__(settings)
        variables, self.size = example.values.shape[2], settings.hidden_size
        self.value_decay = nn.Parameter(torch.full((variables,), 0.1))
        self.value_decay_bias = nn.Parameter(torch.zeros(variables))
        self.state_decay = nn.Linear(variables, self.size)
        self.from_input = nn.Linear(2 * variables, 3 * self.size)
        self.gates_from_state = nn.Linear(self.size, 2 * self.size, bias=False)
        self.candidate_from_state = nn.Linear(self.size, self.size, bias=False)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(self.size + example.static.shape[1], 1)

    def decayed(self, inputs: Hourly) -> tuple[Tensor, Tensor]:
        """Equations 10 and 11: the values with their masks, and the decay of the state."""
        steps = torch.arange(inputs.values.shape[1], device=inputs.values.device)[:, None]
        last_measured = inputs.values * (inputs.since_seen <= steps)
        wait = nn.functional.pad(inputs.since_seen[:, :-1] + 1, (0, 0, 1, 0)) / STEPS_PER_UNIT
        decay = (-torch.addcmul(self.value_decay_bias, wait, self.value_decay).relu()).exp()
        values = last_measured * decay.masked_fill(inputs.mask, 1)  # the mean of a z-score is 0
        return torch.cat([values, inputs.mask], dim=2), (-self.state_decay(wait).relu()).exp()

    def forward(self, inputs: Hourly) -> Tensor:
        features, decays = self.decayed(inputs)
        given = self.from_input(self.hide_some(features).transpose(0, 1))
        for_gates, for_candidates = given.split(2 * self.size, dim=2)
        gate_weights, weights = self.gates_from_state.weight.T, self.candidate_from_state.weight.T
        state = features.new_zeros(len(features), self.size)
        for decay, gates, candidate in zip(
            decays.unbind(1), for_gates, for_candidates, strict=True
        ):
            state = state * decay
            reset, update = torch.addmm(gates, state, gate_weights).sigmoid().chunk(2, dim=1)
            state = state.lerp(torch.addmm(candidate, reset * state, weights).tanh(), update)
        return self.output(torch.cat([self.dropout(state), inputs.static], dim=1))[:, 0]

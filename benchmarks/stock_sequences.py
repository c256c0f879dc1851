"""The sequence models as a researcher would write them, over dense tensors in a `DataLoader`."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from icuflow.models import layers
from icuflow.models.classifiers.gru_d import STEPS_PER_UNIT, GruD
from icuflow.models.forecasters.transformer import Transformer
from icuflow.models.forecasting import Forecaster
from icuflow.models.inputs import Examples, Graphs, offsets_of
from icuflow.models.validation_metrics import mean_error


class _Attention(nn.Module):
    def __init__(self, ours: layers.Heads) -> None:
        super().__init__()
        self.inner = nn.MultiheadAttention(ours.out.out_features, ours.heads, batch_first=True)

    def forward(self, steps: Tensor, memory: Tensor) -> Tensor:
        return self.inner(steps, memory, memory, need_weights=False)[0]


class Stock(nn.Module):
    """One of our networks with torch's own dropout and attention, on inputs made beforehand."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        for module in list(network.modules()):
            for name, child in module.named_children():
                if isinstance(child, layers.Dropout):
                    setattr(module, name, nn.Dropout(child.p))
                elif type(child) is layers.Heads:
                    setattr(module, name, _Attention(child))

    def dataset(self, examples: Examples) -> Any:
        inputs = examples.inputs
        if isinstance(inputs, Graphs):
            return [examples.take(torch.tensor([stay])) for stay in range(len(examples))]
        if isinstance(self.network, Forecaster):
            columns = [self.network.sequence(inputs), inputs.static, inputs.last]
        elif isinstance(self.network, GruD):
            columns = [inputs.values, inputs.mask.float(), inputs.since_seen.float(), inputs.static]
        else:
            columns = [inputs.flat()]
        return TensorDataset(*columns, examples.label)

    def loss(self, batch: Any) -> Tensor:
        network = self.network
        if isinstance(batch, Examples):
            return network.loss(batch)
        *inputs, label = batch
        if isinstance(network, Forecaster):
            steps, static, last = inputs
            change = (_all_steps if isinstance(network, Transformer) else type(network).change)(
                network, steps, static
            )
            forecast = last[..., None] + change.view_as(label)
            return mean_error(forecast, label, network.settings.objective)
        logits = gru_d(network, *inputs) if isinstance(network, GruD) else network.logits(*inputs)
        return nn.functional.binary_cross_entropy_with_logits(logits.reshape(-1), label)


def _all_steps(network: Any, steps: Tensor, static: Tensor) -> Tensor:
    """As `nn.TransformerEncoder` does, the last block computes every step."""
    state = network.embed(steps, static)
    for block in network.blocks:
        state = block(state)
    return network.output(state[:, -1])


def gru_d(network: GruD, values: Tensor, mask: Tensor, since: Tensor, static: Tensor) -> Tensor:
    """Equations 10 to 16 of Che et al. (2018), a step at a time. It is the reference for ours."""
    state = values.new_zeros(len(values), network.size)
    last, wait = torch.zeros_like(values[:, 0]), torch.zeros_like(values[:, 0])
    for step in range(values.shape[1]):
        value, seen = values[:, step], mask[:, step]
        value_decay = torch.exp(-torch.relu(network.value_decay * wait + network.value_decay_bias))
        state = torch.exp(-torch.relu(network.state_decay(wait))) * state
        filled = seen * value + (1 - seen) * value_decay * last
        for_reset, for_update, for_candidate = network.from_input(
            torch.cat([filled, seen], 1)
        ).chunk(3, 1)
        from_reset, from_update = network.gates_from_state(state).chunk(2, 1)
        reset, update = (
            torch.sigmoid(for_reset + from_reset),
            torch.sigmoid(for_update + from_update),
        )
        candidate = torch.tanh(for_candidate + network.candidate_from_state(reset * state))
        state = (1 - update) * state + update * candidate
        last, wait = seen * value + (1 - seen) * last, (since[:, step] + 1) / STEPS_PER_UNIT
    return network.output(torch.cat([network.dropout(state), static], dim=1))[:, 0]


def collate_graphs(stays: list[Examples]) -> Examples:
    graphs = [stay.inputs for stay in stays]
    joined: Any = {
        name: torch.cat([vars(g)[name] for g in graphs])
        for name in ("static", "node_variable", "node_features", "edge_features")
    }
    for name in ("node_offsets", "edge_offsets"):
        joined[name] = offsets_of(torch.cat([vars(g)[name].diff() for g in graphs]))
    label = torch.cat([stay.label for stay in stays])
    return Examples(replace(graphs[0], **joined), label, label)

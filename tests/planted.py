"""Small classifiers on tensors with a planted signal."""

import torch
from torch import nn

from icuflow.models.catalog import Entry
from icuflow.models.inputs import Examples, Graphs, Hourly, Summaries
from icuflow.training.bundle import parse_settings

QUICK = {"epochs": 6, "learning_rate": 0.01, "batch_size": 32, "hidden_size": 12}


def new_model(name, settings, inputs):
    kind = Entry("classifiers", name).load()
    return kind(parse_settings(kind, settings), inputs)


def planted(representation, stays=300):
    """Variable 0 is higher in those who die. Stay 0 has no measurement at all."""
    torch.manual_seed(0)
    label, static = (torch.rand(stays) < 0.3).float(), torch.randn(stays, 2)
    values = torch.randn(stays, 6, 4)
    values[..., 0] += 2 * label[:, None]
    mask = torch.rand(values.shape) < 0.4
    mask[:, 0, 0], mask[0] = True, False
    counts = mask.sum(dim=1)
    means = (values * mask).sum(dim=1) / counts
    if representation == "summary":
        inputs = Summaries(static, means, torch.tensor([torch.nan]))
    elif representation in ("hourly", "history"):
        inputs = Hourly.of(static, values * mask, mask)
    else:
        stay, variable, hour = mask.mT.nonzero().T
        seen = counts > 0
        inputs = Graphs(
            static,
            is_lab=torch.tensor([False, True, False, True]),
            is_medication=torch.tensor([False, False, True, False]),
            node_offsets=nn.functional.pad(seen.sum(dim=1).cumsum(0), (1, 0)),
            node_variable=seen.nonzero()[:, 1],
            node_features=means[seen][:, None].expand(-1, 6),
            edge_offsets=nn.functional.pad(counts[seen].cumsum(0), (1, 0)),
            edge_features=torch.stack([hour / 6, values[stay, hour, variable]], dim=1),
        )
    lengths = torch.where(torch.rand(stays) < 0.1, torch.nan, 2 + 5 * label)
    return Examples(inputs, label, lengths)


def fitted(name, fit, **settings):
    examples = planted(Entry("classifiers", name).representation)
    torch.manual_seed(fit.seed)
    model = new_model(name, quick(name) | settings, examples.inputs)
    curve = model.fit(*map(examples.take, torch.arange(240).split(180)), fit)
    return model, examples, curve


def quick(name):
    return {} if Entry("classifiers", name).representation == "summary" else QUICK

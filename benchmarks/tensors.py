"""Random tensors with the sizes of the papers' data. They are for timing, and teach nothing."""

import torch

from icuflow.models.inputs import Examples, Graphs, Hourly, offsets_of
from icuflow.models.windows import DAYS_IN_KEY, Windows

_STATIC = 9
# Observations of each variable in 48 hours, and the share of stays that have it. They give the 46
# nodes and 610 edges of an average stay in the MIMIC-IV demo.
_VITALS = [(55, 1.0)] * 3 + [(40, 0.85)] * 6 + [(15, 0.9)] * 8
_LABS = [(4.3, 0.85)] * 36


def _classified(inputs: Hourly | Graphs) -> Examples:
    label = (torch.rand(len(inputs)) < 0.134).float()
    return Examples(inputs, label, 2 + 5 * torch.rand(len(inputs)))


def graphs(stays: int) -> Examples:
    """The CT-HEG paper's 17 vitals and 36 labs."""
    usual, share = torch.tensor(_VITALS + _LABS).T
    is_seen = torch.rand(stays, len(share)) < share
    variable = is_seen.nonzero()[:, 1]
    edges = torch.poisson(usual[variable] - 1).long() + 1
    times = torch.randint(48 * 60, (int(edges.sum()),)) / (48 * 60)
    inputs = Graphs(
        torch.randn(stays, _STATIC),
        is_lab=torch.arange(len(share)) >= len(_VITALS),
        node_offsets=offsets_of(is_seen.sum(dim=1)),
        node_variable=variable,
        node_features=torch.randn(len(variable), 6),
        edge_offsets=offsets_of(edges),
        edge_features=torch.stack([times, torch.randn_like(times)], dim=1),
    )
    return _classified(inputs)


def hourly(stays: int, variables: int) -> Examples:
    values = torch.randn(stays, 48, variables)
    return _classified(Hourly.of(torch.randn(stays, _STATIC), values, values.abs() > 1))


def windows(origins: int) -> Examples:
    """180 days of 19 variables, measured every tenth day, for one target at three horizons."""
    days, variables = torch.arange(0, 1000, 10), 19
    records = origins // 80 + 1
    keys = (torch.arange(records)[:, None] * DAYS_IN_KEY + days).flatten()
    inputs = Windows(
        torch.randn(origins, _STATIC),
        origin_key=keys[keys % DAYS_IN_KEY >= 200][:origins],
        last=torch.randn(origins, 1),
        spread=torch.rand(origins, 1),
        day_keys=keys,
        day_values=torch.randn(len(keys), variables),
        day_days_since=torch.zeros(len(keys), variables, dtype=torch.int16),
        unmeasured=torch.full((variables,), torch.nan),
        target_variable=torch.tensor([0]),
        horizon_days=torch.tensor([30, 90, 180]),
        history_days=180,
    )
    return Examples(inputs, torch.randn(origins, 1, 3), torch.full((origins,), torch.nan))


def of_representation(name: str, rows: int) -> Examples:
    if name == "hourly":
        return hourly(rows, len(_VITALS + _LABS))
    return graphs(rows) if name == "graphs" else windows(rows)

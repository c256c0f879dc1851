"""Ways to train on a rare outcome. They only ever see a fit's training patients."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from icuflow.errors import UserError
from icuflow.models.inputs import Examples, Hourly, Summaries

Imbalance = Literal["none", "weighted", "balanced", "smote", "adasyn", "enn", "smote_enn", "tsmote"]
GraphImbalance = Literal["none", "weighted", "balanced"]
"""No graph lies between two graphs."""
FlatImbalance = Literal[GraphImbalance, "smote", "adasyn", "enn", "smote_enn"]

_NEIGHBOURS = 5
_SAMPLE_MEGABYTES = 60


def positive_weight(label: Tensor) -> Tensor:
    """Gives both outcomes the same total weight."""
    return (1 - label).sum() / label.sum()


def balanced_draw(label: Tensor, generator: torch.Generator | None = None) -> Tensor:
    chances = torch.where(label == 1, positive_weight(label), 1.0)
    return torch.multinomial(chances, len(label), replacement=True, generator=generator)


def resample(train: Examples, method: Imbalance, seed: int) -> Examples:
    """A weighted loss changes no patient: the model sees to it."""
    generator = torch.Generator().manual_seed(seed)
    if method in ("none", "weighted"):
        return train
    train = train.within(_SAMPLE_MEGABYTES, seed).unweighted(seed)
    if method == "balanced":
        return train.take(balanced_draw(train.label, generator))
    rarer = int(min(train.label.sum(), (1 - train.label).sum()))
    if rarer < 2:
        raise UserError(f"imbalance: {method} needs 2 training patients with each outcome.")
    neighbours = min(_NEIGHBOURS, rarer - 1)
    if method == "tsmote":
        inputs, label = _tsmote(train.inputs, train.label, neighbours, generator)
    else:
        inputs, label = _as_vectors(train.inputs, train.label, _sampler(method, neighbours, seed))
    return Examples(inputs, label, torch.full_like(label, torch.nan))


def _sampler(method: str, neighbours: int, seed: int) -> Any:
    from imblearn.combine import SMOTEENN
    from imblearn.over_sampling import ADASYN, SMOTE
    from imblearn.under_sampling import EditedNearestNeighbours

    smote = SMOTE(k_neighbors=neighbours, random_state=seed)
    return {
        "smote": smote,
        "adasyn": ADASYN(n_neighbors=neighbours, random_state=seed),
        "enn": EditedNearestNeighbours(),
        "smote_enn": SMOTEENN(smote=smote),
    }[method]


def _as_vectors(inputs: Summaries | Hourly, label: Tensor, sampler: Any) -> tuple[Any, Tensor]:
    """One vector per patient. Masks are rounded back to 0 or 1, so a made-up one looks real."""
    if isinstance(inputs, Hourly):
        parts = [inputs.static, inputs.values, inputs.mask.float()]
    else:
        centre = inputs.features.nanmean(dim=0).nan_to_num()
        spread = (inputs.features - centre).square().nanmean(dim=0).sqrt().nan_to_num() + 1e-6
        scaled = (inputs.features - centre) / spread
        parts = [inputs.static, scaled.nan_to_num(), scaled.isfinite().float()]
    vectors = torch.cat([part.flatten(1) for part in parts], dim=1).numpy()
    try:
        vectors, outcomes = sampler.fit_resample(vectors, label.numpy().astype(int))
    except (ValueError, RuntimeError) as error:  # such as ADASYN with no hard example
        raise UserError(f"imbalance: {error}") from None
    if len(np.unique(outcomes)) < 2:
        raise UserError("imbalance: editing left training patients of one outcome only.")
    columns = torch.from_numpy(vectors).split([part[0].numel() for part in parts], dim=1)
    static, values, seen = (
        x.reshape(-1, *p.shape[1:]) for x, p in zip(columns, parts, strict=True)
    )
    if isinstance(inputs, Hourly):
        return Hourly.of(static, values, seen > 0.5), torch.from_numpy(outcomes).float()
    features = torch.where(seen > 0.5, values * spread + centre, torch.nan)
    return replace(inputs, static=static, features=features), torch.from_numpy(outcomes).float()


def _tsmote(
    inputs: Hourly, label: Tensor, neighbours: int, generator: torch.Generator
) -> tuple[Hourly, Tensor]:
    """New trajectories, each step between the same step of two similar patients.

    The times of measurement are those of the nearer of the two.
    """
    rare_outcome = float(label.mean() <= 0.5)
    rare = inputs.take((label == rare_outcome).nonzero()[:, 0])
    trajectories, wanted = rare.values.flatten(1), len(label) - 2 * len(rare)
    distances = torch.cdist(trajectories, trajectories).fill_diagonal_(torch.inf)
    nearest = distances.topk(neighbours, largest=False).indices
    first = torch.randint(len(rare), (wanted,), generator=generator)
    second = nearest[first, torch.randint(neighbours, (wanted,), generator=generator)]
    share = torch.rand(wanted, generator=generator)
    made = replace(
        rare.take(torch.where(share < 0.5, first, second)),
        static=rare.static[first].lerp_(rare.static[second], share[:, None]),
        values=rare.values[first].lerp_(rare.values[second], share[:, None, None]),
    )
    joined = {name: torch.cat([value, vars(made)[name]]) for name, value in vars(inputs).items()}
    return Hourly(**joined), torch.cat([label, torch.full((wanted,), rare_outcome)])

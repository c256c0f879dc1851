"""Chain-of-Influence's equations 13 and 14 and its deletion tests. RETAIN has the first and last.

Equation 13 sums over embedding dimensions, so its sign differs from seed to seed and says nothing
of risk. The seeds are therefore averaged by size. The patient's page multiplies out equation 15.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from icuflow.models.explanations.deletion import deletion_test, ranks_of
from icuflow.models.inputs import Hourly

_STEPS_DELETED = (1, 3)
_VARIABLES_DELETED = (1, 3, 5)


@dataclass(frozen=True)
class Influence:
    """The variables are followed by the static features."""

    temporal_attention: Tensor
    """[stay, step]"""
    contributions: Tensor
    """[stay, step, variable], with a variable's value, mask and wait taken together."""
    cross_attention: Tensor | None
    """[stay, t, t']: how much step t' attends to step t."""

    @classmethod
    @torch.inference_mode()
    def of(cls, fits: list[Any], inputs: Hourly) -> "Influence":
        features, owners = inputs.flat().to(fits[0].device), _variable_of_feature(inputs)
        alphas, sizes = [], []
        maps: list[Any] = []
        for fit in fits:
            alpha, by_feature = fit.eval().contributions(features)
            alphas.append(alpha.cpu())
            sizes.append((by_feature.cpu() @ one_hot(owners).float()).abs())
            maps.append(fit.cross_attention(features) if hasattr(fit, "cross_attention") else None)
        attention = None if maps[0] is None else torch.stack(maps).mean(dim=0).cpu()
        return cls(torch.stack(alphas).mean(dim=0), torch.stack(sizes).mean(dim=0), attention)


def _variable_of_feature(inputs: Hourly) -> Tensor:
    variables, statics = inputs.values.shape[2], inputs.static.shape[1]
    return torch.cat([torch.arange(variables).repeat(3), variables + torch.arange(statics)])


@torch.inference_mode()
def deletion_tests(fits: list[Any], inputs: Hourly, influence: Influence) -> list[dict[str, Any]]:
    """Tables 2 and 3. A deleted feature is 0, as it is under input dropout.

    Static features stay: most are flags that are 0 already, and deleting those proves nothing.
    """
    features, variables = inputs.flat(), inputs.values.shape[2]
    owners = _variable_of_feature(inputs)

    def logits(kept: Tensor) -> Tensor:
        shown = (features * kept).to(fits[0].device)
        return torch.stack([fit.logits(shown).reshape(-1) for fit in fits]).mean(dim=0).cpu()

    whole = logits(torch.tensor(True))
    experiments = [
        ("step", influence.temporal_attention, _STEPS_DELETED, lambda gone: ~gone[:, :, None]),
        (
            "variable",
            influence.contributions.sum(dim=1)[:, :variables],
            _VARIABLES_DELETED,
            lambda gone: ~pad(gone, (0, inputs.static.shape[1]))[:, None, owners],
        ),
    ]
    return [
        deletion_test(
            f"{count} {unit}{'s' * (count > 1)}",
            ranks_of(importance),
            importance.shape[1],
            count,
            lambda gone, kept=kept: logits(kept(gone)) - whole,  # type: ignore[misc]
        )
        for unit, importance, counts, kept in experiments
        for count in counts
        if 2 * count <= importance.shape[1]
    ]

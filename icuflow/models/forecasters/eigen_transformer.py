"""The Eigen-Guided Transformer (doi:10.1371/journal.pone.0348886, algorithm 1).

The eigenvalues of the features' correlation matrix set the number of heads, its eigenvectors start
each head, and validation sets the depth. docs/methods.md lists our departures.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from icuflow.models.contract import Curve, Fit, require_within
from icuflow.models.forecasters.transformer import Transformer
from icuflow.models.forecasting import ForecastSettings
from icuflow.models.inputs import Examples
from icuflow.models.windows import Windows

_MOST_WINDOWS = 200_000

EXPERIMENTS = {
    "ablation": {
        "ablation_0_standard": {"heads": 8, "eigenvector_start": False, "layers": 4},
        "ablation_1_heads": {"eigenvector_start": False, "layers": 4},
        "ablation_2_start": {"layers": 4},
        "ablation_3_depth": {},
    },
    "heads": {
        "variance_80": {"variance": 0.8},
        "variance_85": {"variance": 0.85},
        "variance_90": {"variance": 0.9},
        "variance_95": {"variance": 0.95},
        "heads_02": {"heads": 2},
        "heads_04": {"heads": 4},
        "heads_08": {"heads": 8},
        "heads_12": {"heads": 12},
        "heads_16": {"heads": 16},
    },
}
"""The paper's, each with the settings of its variants."""


@dataclass(frozen=True)
class EigenSettings(ForecastSettings):
    variance: float = 0.9
    heads: int | None = None
    """By default, the fewest eigenvalues that reach `variance`."""
    eigenvector_start: bool = True
    layers: int | None = None
    """By default, grown until the validation loss gains less than `least_gain`."""
    least_gain: float = 1e-4
    most_layers: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 0.01, 1, "variance")
        given = [name for name in ("heads", "layers") if getattr(self, name) is not None]
        require_within(self, 1, 256, "most_layers", *given)


def spectrum(train: Examples) -> tuple[Tensor, Tensor]:
    """Falling eigenvalues, and eigenvectors in columns, of the variables and static features."""
    windows: Windows = train.at_most(_MOST_WINDOWS).inputs
    features = torch.cat([windows.at_origin(), windows.static], dim=1).double().cpu()
    # A constant feature has no correlation, and gets an eigenvalue of 0.
    values, vectors = torch.linalg.eigh(features.T.corrcoef().nan_to_num())
    values, vectors = values.flip(0).clamp(min=0), vectors.flip(1)
    # A sign is arbitrary: make each vector's largest loading positive, so that results repeat.
    return values, vectors * vectors.gather(0, vectors.abs().argmax(dim=0, keepdim=True)).sign()


class EigenTransformer(Transformer):
    representation = "daily"
    title = "the Eigen-Guided Transformer"
    Settings = EigenSettings
    settings: EigenSettings
    presets = {
        # Section 2.2.6, with a step for every day.
        "paper": {
            "objective": "mse",
            "learning_rate": 1e-3,
            "weight_decay": 1e-4,
            "schedule": "cosine",
            "epochs": 90,
            "patience": 90,
            "dropout": 0.2,
            "batch_size": 64,
            "clip_norm": 0.0,
            "averaged_epochs": 0.0,
            "examples_per_epoch": 10**9,
            "steps": 4096,
        }
    }

    @classmethod
    def design(
        cls, settings: EigenSettings, train: Examples, try_out: Callable[[Any], Curve]
    ) -> tuple[EigenSettings, dict[str, Any]]:
        values, vectors = spectrum(train)
        needed = int((values.cumsum(0) < (settings.variance - 1e-9) * values.sum()).sum()) + 1
        heads = settings.heads or needed
        settings = replace(
            settings, heads=heads, width=heads * max(4, math.ceil(settings.width / heads))
        )
        losses: list[float] = []
        if settings.layers is None:
            for layers in range(1, settings.most_layers + 1):
                curve = try_out(replace(settings, layers=layers))
                losses.append(min(row["validation_loss"] for row in curve))
                if layers > 1 and losses[-2] - losses[-1] < settings.least_gain:
                    break
            settings = replace(settings, layers=losses.index(min(losses)) + 1)
        loadings = vectors.T[:heads].tolist()
        return settings, {"eigenvalues": values.tolist(), "loadings": loadings, "depth": losses}

    def fit(self, train: Examples, validation: Examples, fit: Fit) -> Curve:
        if self.settings.eigenvector_start:
            self.start_along(spectrum(train)[1].float())
        return super().fit(train, validation, fit)

    @torch.no_grad()
    def start_along(self, eigenvectors: Tensor) -> None:
        """Every row of head i's query, key and value points along the projected eigenvector i."""
        variables = len(eigenvectors) - self.statics
        columns = [*range(self.targets, self.targets + variables), *range(-self.statics, 0)]
        directions = nn.functional.normalize(
            self.projection.weight[:, columns] @ eigenvectors, dim=0
        )
        for attention in self.attentions:
            channels = self.settings.width // attention.heads
            for head in range(min(attention.heads, len(eigenvectors))):
                rows = slice(head * channels, (head + 1) * channels)
                for linear in (attention.query, attention.key, attention.value):
                    # Rows keep their random lengths, with signs, or they would all learn alike.
                    lengths = linear.weight[rows].norm(dim=1) * linear.weight[rows, 0].sign()
                    linear.weight[rows] = torch.outer(lengths, directions[:, head])

"""The one training loop: early stopping on validation, and checkpoints between epochs."""

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from icuflow.errors import UserError
from icuflow.files import replacing
from icuflow.models.contract import Curve, Fit, require_within
from icuflow.models.inputs import Examples

_SECONDS_BETWEEN_CHECKPOINTS = 2
# The rest of a GPU's memory is for the network and its activations.
_SHARE_FOR_DATA = 0.5


@dataclass(frozen=True)
class TrainingSettings:
    epochs: int = 30
    patience: int = 5
    batch_size: int = 64
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    schedule: Literal["constant", "cosine"] = "constant"
    warmup_steps: int = 0
    clip_norm: float = 1.0
    """0 turns clipping off."""
    averaged_epochs: float = 2.0
    """The span of the moving average of weights that is validated and kept. 0 keeps the last."""
    examples_per_epoch: int = 10**9
    """A larger training set is sampled afresh for each epoch."""
    dropout: float = 0.2

    def __post_init__(self) -> None:
        require_within(self, 1, 100_000, "epochs", "patience", "batch_size")
        require_within(self, 0, 1e6, "weight_decay", "warmup_steps", "clip_norm", "averaged_epochs")
        require_within(self, 1, 1e9, "examples_per_epoch")
        require_within(self, 0, 0.95, "dropout", "learning_rate")


class Trainable(nn.Module, ABC):
    """What the loop needs of a network."""

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def loss(self, batch: Examples) -> Tensor: ...

    @abstractmethod
    def validation_scores(self, validation: Examples) -> dict[str, float]: ...

    def epoch_order(self, label: Tensor) -> Tensor:
        return torch.randperm(len(label))

    def batches(self, examples: Examples, order: Tensor) -> Sequence[Tensor]:
        return order.to(examples.label.device).split(self.settings.batch_size)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def fits_on(device: torch.device, size: float) -> bool:
    """Whether so many bytes may stay on a GPU. If not, they go there a batch at a time."""
    return device.type != "cpu" and size < _SHARE_FOR_DATA * torch.cuda.mem_get_info(device)[0]


def train(network: Trainable, examples: Examples, validation: Examples, fit: Fit) -> Curve:
    """Leave the network with the weights of its best epoch."""
    settings, device = network.settings, fit.device
    examples, validation = (
        part.to(device) if fits_on(device, part.most_bytes) else part
        for part in (examples, validation)
    )
    averaged = (copy.deepcopy(network) if settings.averaged_epochs else network).to(device)
    network.to(device)
    optimizer = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    parts: dict[str, Any] = {"network": network, "averaged": averaged, "optimizer": optimizer}
    curve: Curve = []
    best: dict[str, Tensor] = {}
    if fit.checkpoint and fit.checkpoint.exists():
        saved = torch.load(fit.checkpoint, map_location="cpu", weights_only=True)
        curve, best = saved["curve"], saved["best"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    saved_at = -math.inf
    while len(curve) < _last_epoch(settings, curve) and not fit.is_hopeless(curve):
        # Seeding each epoch afresh makes a resumed fit equal to an unbroken one.
        torch.manual_seed(fit.seed + 1_000_003 * (len(curve) + 1))
        loss = _run_epoch(network, averaged, optimizer, examples, len(curve))
        if not math.isfinite(loss):
            raise UserError("The loss is no longer finite. Lower the learning_rate.")
        curve.append(
            {"step": len(curve) + 1, "train_loss": loss, **averaged.validation_scores(validation)}
        )
        if _epochs_since_best(curve) == 0:
            best = copy.deepcopy(averaged.state_dict())
        if fit.checkpoint and time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            states = {name: part.state_dict() for name, part in parts.items()}
            with replacing(fit.checkpoint) as draft, draft.open("wb") as file:
                torch.save({"curve": curve, "best": best, **states}, file)
            saved_at = time.monotonic()
        fit.progress(len(curve) / _last_epoch(settings, curve))
    network.load_state_dict(best)
    return curve


def _run_epoch(
    network: Trainable,
    averaged: Trainable,
    optimizer: torch.optim.Optimizer,
    examples: Examples,
    epoch: int,
) -> float:
    settings, device = network.settings, network.device
    weights, averages = list(network.parameters()), list(averaged.parameters())
    # Drawn on the CPU, the order does not depend on where the examples lie.
    # Weights act through it, so that any loss follows them.
    drawn = examples.repeats()
    most = min(len(examples), settings.examples_per_epoch)
    order = drawn[network.epoch_order(examples.label.cpu()[drawn])[:most]]
    batches = network.batches(examples, order)
    count, losses = len(batches), []
    network.train()
    for number, rows in enumerate(batches, start=epoch * count):
        optimizer.param_groups[0]["lr"] = _rate(settings, number, settings.epochs * count)
        optimizer.zero_grad()
        loss = network.loss(examples.take(rows).to(device))
        loss.backward()
        if settings.clip_norm:
            nn.utils.clip_grad_norm_(weights, settings.clip_norm, foreach=True)
        optimizer.step()
        losses.append(loss.detach())
        if averaged is not network:
            span = min(1 + number / 2, max(1, settings.averaged_epochs * count))
            torch.optim.swa_utils.get_ema_multi_avg_fn(1 - 1 / span)(averages, weights, None)
    return torch.stack(losses).mean().item()


def _last_epoch(settings: TrainingSettings, curve: Curve) -> int:
    """If no better epoch comes."""
    return min(settings.epochs, len(curve) - _epochs_since_best(curve) + settings.patience)


def _rate(settings: TrainingSettings, step: int, steps: int) -> float:
    if step < settings.warmup_steps:
        return settings.learning_rate * (step + 1) / settings.warmup_steps
    if settings.schedule == "constant":
        return settings.learning_rate
    elapsed = (step - settings.warmup_steps) / (steps - settings.warmup_steps)
    return settings.learning_rate * (1 + math.cos(math.pi * elapsed)) / 2


def _epochs_since_best(curve: Curve) -> int:
    """By AUROC. The loss breaks ties, and decides alone where there is no AUROC."""
    scores = [(row.get("validation_auroc", 0), -row["validation_loss"]) for row in curve]
    return len(scores) - 1 - scores.index(max(scores)) if scores else 0

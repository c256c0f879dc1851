"""The one training loop: early stopping on validation, and a checkpoint after every epoch."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor, nn

from icuflow.models.contract import Curve, Fit, require_within
from icuflow.models.inputs import Examples

if TYPE_CHECKING:
    from icuflow.models.network import Network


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
    balanced_sampling: bool = False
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


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(network: "Network", examples: Examples, validation: Examples, fit: Fit) -> Curve:
    """Leave the network with the weights of its best epoch."""
    settings, device = network.settings, best_device()
    examples, validation = examples.to(device), validation.to(device)
    averaged = copy.deepcopy(network).to(device)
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

    while len(curve) < settings.epochs and _epochs_since_best(curve) < settings.patience:
        # Seeding each epoch afresh makes a resumed fit equal to an unbroken one.
        torch.manual_seed(fit.seed + 1_000_003 * (len(curve) + 1))
        loss = _run_epoch(network, averaged, optimizer, examples, len(curve))
        if not math.isfinite(loss):
            raise FloatingPointError("The loss is no longer finite. Lower the learning_rate.")
        curve.append(
            {"step": len(curve) + 1, "train_loss": loss, **averaged.validation_scores(validation)}
        )
        if _epochs_since_best(curve) == 0:
            best = copy.deepcopy(averaged.state_dict())
        if fit.checkpoint:
            states = {name: part.state_dict() for name, part in parts.items()}
            _save(fit.checkpoint, {"curve": curve, "best": best, **states})
        fit.progress(len(curve), settings.epochs)
    network.load_state_dict(best)
    return curve


def _run_epoch(
    network: "Network",
    averaged: "Network",
    optimizer: torch.optim.Optimizer,
    examples: Examples,
    epoch: int,
) -> float:
    settings = network.settings
    weights, averages = list(network.parameters()), list(averaged.parameters())
    order = _order(examples.label, settings.balanced_sampling)[: settings.examples_per_epoch]
    batches = order.split(settings.batch_size)
    losses = []
    network.train()
    for step, stays in enumerate(batches, start=epoch * len(batches)):
        optimizer.param_groups[0]["lr"] = _rate(settings, step, settings.epochs * len(batches))
        optimizer.zero_grad()
        loss = network.loss(examples.take(stays))
        loss.backward()
        if settings.clip_norm:
            nn.utils.clip_grad_norm_(weights, settings.clip_norm, foreach=True)
        optimizer.step()
        span = min(1 + step / 2, max(1, settings.averaged_epochs * len(batches)))
        torch.optim.swa_utils.get_ema_multi_avg_fn(1 - 1 / span)(averages, weights, None)
        losses.append(loss.detach())
    return torch.stack(losses).mean().item()


def _order(label: Tensor, is_balanced: bool) -> Tensor:
    if not is_balanced:
        return torch.randperm(len(label), device=label.device)
    rarity = 1 / torch.where(label == 1, label.sum(), (1 - label).sum())
    return torch.multinomial(rarity, len(label), replacement=True)


def _rate(settings: TrainingSettings, step: int, steps: int) -> float:
    if step < settings.warmup_steps:
        return settings.learning_rate * (step + 1) / settings.warmup_steps
    if settings.schedule == "constant":
        return settings.learning_rate
    elapsed = (step - settings.warmup_steps) / (steps - settings.warmup_steps)
    return settings.learning_rate * (1 + math.cos(math.pi * elapsed)) / 2


def _epochs_since_best(curve: Curve) -> int:
    """By AUROC. The loss breaks ties, and decides alone where there is no AUROC."""
    merits = [(row.get("validation_auroc", 0), -row["validation_loss"]) for row in curve]
    return len(merits) - 1 - merits.index(max(merits)) if merits else 0


def _save(path: Path, checkpoint: dict[str, Any]) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save(checkpoint, file)
    partial.replace(path)

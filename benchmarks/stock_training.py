"""The eager loop that a researcher would write."""

import copy
from typing import Any

import torch

from icuflow.models.devices import chosen_device
from icuflow.models.trainer import TrainingSettings


def train_stock(model: Any, train: Any, validation: Any, settings: TrainingSettings) -> None:
    """The model has a `loss` of a batch, which is a PyG batch or a list of tensors."""
    device = chosen_device("auto")

    def loss_of(batch: Any) -> torch.Tensor:
        return model.loss(
            [x.to(device) for x in batch] if isinstance(batch, list) else batch.to(device)
        )

    model.to(device)
    optimizer = torch.optim.AdamW(
        model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
    )
    least, best = torch.inf, None
    for _ in range(settings.epochs):
        model.train()
        for batch in train:
            optimizer.zero_grad()
            loss_of(batch).backward()
            if settings.clip_norm:
                torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip_norm)
            optimizer.step()
        model.eval()
        with torch.no_grad():
            loss = sum(loss_of(batch).item() for batch in validation)
        if loss < least:
            least, best = loss, copy.deepcopy(model.state_dict())
    model.load_state_dict(best)

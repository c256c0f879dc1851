"""Checks that every network computes on a GPU what it computes on the CPU."""

import copy
from typing import get_args

import torch

from benchmarks import tensors
from icuflow.models import catalog
from icuflow.models.contract import Fit
from icuflow.models.network import Network
from icuflow.models.trainer import best_device


def check_networks_agree_with_the_cpu(rows: int = 160) -> None:
    """Trains each for an epoch on the best device, and scores with its weights on both."""
    for family in get_args(catalog.Family):
        for name in sorted(set(catalog.names(family)) - {"lightgbm"}):  # a GPU host may lack it
            kind = catalog.Entry(family, name).load()
            if not issubclass(kind, Network):
                continue
            examples = tensors.of_representation(kind.representation, rows)
            settings, _ = kind.design(kind.Settings(epochs=1), examples, lambda _: _A_CURVE)
            network = kind(settings, examples.first())
            network.fit(examples, examples, Fit(0))
            there, here = (
                n.predict(examples.inputs) for n in (network, copy.deepcopy(network).cpu())
            )
            # cuDNN's recurrent layers round to TF32.
            torch.testing.assert_close(there, here, atol=1e-2, rtol=1e-2)
            print(f"{name}: {best_device()} and cpu differ by {(there - here).abs().max():.1e}")


_A_CURVE = [{"validation_loss": 1.0}]

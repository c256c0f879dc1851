"""Chooses between the CPU and a GPU."""

from functools import cache

import torch

from icuflow.errors import UserError


def chosen_device(setting: str) -> torch.device:
    """For "cpu", "cuda" or "auto". A GPU that cannot be used is never passed over in silence."""
    # The count comes from the driver, and includes GPUs that this torch cannot use.
    if setting == "cpu" or (setting == "auto" and not torch.cuda.device_count()):
        return torch.device("cpu")
    _require_usable_gpu()
    return torch.device("cuda", torch.cuda.current_device())


@cache
def _require_usable_gpu() -> None:
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:  # a torch without CUDA asserts
        raise UserError(
            f"torch {torch.__version__} cannot use a GPU here: {str(error).splitlines()[0]} "
            "Install the build of torch for this GPU and its driver, "
            'or put device = "cpu" at the top of the study file.'
        ) from None

"""How well outputs fit validation patients, for early stopping and for searches."""

from torch import Tensor, searchsorted
from torch.nn.functional import binary_cross_entropy_with_logits


def mean_error(forecast: Tensor, label: Tensor, objective: str = "mae") -> Tensor:
    """Over the targets that were measured."""
    is_measured = label.isfinite()
    errors = (forecast - label.nan_to_num()) * is_measured
    return (errors.abs() if objective == "mae" else errors.square()).sum() / is_measured.sum()


def scores_of(outputs: Tensor, label: Tensor, objective: str = "mae") -> dict[str, float]:
    """`validation_loss` and, for logits with both outcomes, `validation_auroc`."""
    label = label.to(outputs)
    if label.dim() > 1:
        return {"validation_loss": mean_error(outputs, label, objective).item()}
    scores = {"validation_loss": binary_cross_entropy_with_logits(outputs, label).item()}
    if (label == 1).any() and (label == 0).any() and outputs.isfinite().all():
        scores["validation_auroc"] = _auroc(outputs[label == 1], outputs[label == 0].sort().values)
    return scores


def _auroc(positives: Tensor, sorted_negatives: Tensor) -> float:
    """scikit-learn's would cost each worker over a second to import."""
    below, up_to = (
        searchsorted(sorted_negatives, positives, right=right) for right in (False, True)
    )
    return (below + up_to).sum().item() / (2 * len(positives) * len(sorted_negatives))

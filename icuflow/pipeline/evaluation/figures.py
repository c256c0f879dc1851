"""Plots of aggregates, as images that a page or Dagster's UI can hold inline."""

import base64
import io

import numpy as np
import polars as pl
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icuflow.pipeline.store.step import Rows

# A fixed grid, so that no point of a curve stands for one patient.
_GRID = np.linspace(0, 1, 101)
_FEWEST_PER_BIN = 20


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(3.6 * count, 3.3), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _data_address(figure: Figure) -> str:
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "icuflow"}):  # else the ids in it are random
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def learning_curves(curves: dict[str, Rows]) -> str:
    """A panel for each model and a colour for each seed."""
    figure, panels = _panels(len(curves))
    for panel, (model, rows) in zip(panels, curves.items(), strict=True):
        for number, seed in enumerate(pl.DataFrame(rows).partition_by("seed")):
            for column, style in (("validation_loss", "-"), ("train_loss", ":")):
                if column in seed:
                    label = None if number else column.removesuffix("_loss")
                    panel.plot(seed["step"], seed[column], f"C{number}{style}", label=label)
        panel.set(title=model, xlabel="Epoch or boosting round", ylabel="Loss")
        panel.legend(frameon=False)
    return _data_address(figure)


def performance(predictions: pl.DataFrame) -> str:
    """ROC, precision-recall and calibration curves of each model, for one split of one source."""
    from sklearn.metrics import precision_recall_curve, roc_curve  # slow, and only needed here

    figure, (roc, precision_recall, calibration) = _panels(3)
    for part in predictions.partition_by("model"):
        label, risk = part["label"].to_numpy(), part["prediction"].to_numpy()
        false_positive, true_positive, _ = roc_curve(label, risk)
        roc.plot(
            [0, *_GRID],
            [0, *np.interp(_GRID, false_positive, true_positive)],
            label=part[0, "model"],
        )
        precision, recall, _ = precision_recall_curve(label, risk)
        precision_recall.plot(_GRID[1:], np.interp(_GRID[1:], recall[::-1], precision[::-1]))
        bins = np.array_split(np.argsort(risk), np.clip(len(risk) // _FEWEST_PER_BIN, 1, 10))
        calibration.plot([risk[b].mean() for b in bins], [label[b].mean() for b in bins], ".-")
    for panel in (roc, calibration):
        panel.axline((0, 0), slope=1, color="lightgrey", zorder=0)
    roc.set(title="ROC", xlabel="False positive rate", ylabel="Sensitivity")
    roc.legend(frameon=False)
    precision_recall.set(
        title="Precision and recall", xlabel="Recall", ylabel="Precision", ylim=(0, 1.03)
    )
    calibration.set(title="Calibration", xlabel="Predicted risk", ylabel="Observed mortality")
    return _data_address(figure)

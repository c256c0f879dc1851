"""Plots of aggregates, as images that a page or Dagster's UI can hold inline."""

import base64
import io
import math
from typing import Any

import numpy as np
import polars as pl
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from icuflow.pipeline.store.step import Rows

# A fixed grid, so that no point of a curve stands for one patient.
_GRID = np.linspace(0, 1, 101)
_FEWEST_PER_BIN = 20


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(3.8 * columns, 3.3 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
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


def eigen_design(findings: dict[str, Any]) -> str:
    """What set the Eigen-Guided Transformer's heads and depth, and where the heads came to look."""
    figure, (variance, depth, loadings, attention) = _panels(4)
    figure.set_size_inches(10.5, 7.5)
    shares = np.array(findings["eigenvalues"]) / sum(findings["eigenvalues"])
    components, heads = np.arange(1, len(shares) + 1), len(findings["attention"][0])
    variance.bar(components, shares)
    variance.plot(components, shares.cumsum(), "C1.-")
    variance.axvline(heads, color="grey", linestyle=":")
    variance.set(title=f"Variance explained: {heads} heads", xlabel="Eigenvalue")
    blocks = np.arange(1, len(findings["depth"]) + 1)
    depth.plot(blocks, findings["depth"], "o-")
    depth.set(title="Depth search", xlabel="Blocks", ylabel="Validation loss", xticks=blocks)

    weights = np.array(findings["loadings"]).T
    shown = np.sort(np.argsort(-np.abs(weights).max(axis=1), kind="stable")[:20])
    extent = (0.5, weights.shape[1] + 0.5, len(shown) - 0.5, -0.5)
    image = loadings.imshow(weights[shown], "RdBu_r", aspect="auto", vmin=-1, vmax=1, extent=extent)
    loadings.set_yticks(range(len(shown)), [findings["features"][i] for i in shown], fontsize=7)
    loadings.set(title="Largest loadings", xlabel="Eigenvector")
    figure.colorbar(image)
    last_query = np.array(findings["attention"][-1])[:, -1]
    extent = (0.5 - last_query.shape[1], 0.5, heads + 0.5, 0.5)
    figure.colorbar(attention.imshow(last_query, aspect="auto", extent=extent))
    attention.set(
        title="Attention in the last block", xlabel="Steps from the origin", ylabel="Head"
    )
    for axis in (variance.xaxis, loadings.xaxis, attention.xaxis, attention.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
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
    calibration.set(title="Calibration", xlabel="Predicted risk", ylabel="Observed rate")
    return _data_address(figure)

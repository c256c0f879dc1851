"""The figures of the Eigen-Guided Transformer's paper, from aggregates."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from icuflow.pipeline.report.figures import diagonal, lines_by_model, panels

_MOST_LOADINGS = 20


def agreement(panel: Axes, bins: pl.DataFrame, label: str) -> None:
    x, y, low, high = bins["prediction", "measured", "low", "high"].to_numpy().T
    [line] = panel.plot(x, y, ".-", label=label)
    panel.vlines(x, low, high, line.get_color(), linewidth=0.8)


def performance(metrics: pl.DataFrame, bins: pl.DataFrame) -> Figure:
    """For each target: error and skill by horizon, and forecasts against measurements."""
    targets, columns = metrics.partition_by("target"), 2 if bins.is_empty() else 3
    figure, axes = panels(columns * len(targets), columns)
    for number, rows in enumerate(targets):
        target, (error, skill, *against) = rows[0, "target"], axes[columns * number :][:columns]
        horizons = rows["horizon_days"].unique().sort()
        for panel, metric in ((error, "mae"), (skill, "skill")):
            lines_by_model(panel, rows.filter(metric=metric), "horizon_days", "value", marker="o")
            panel.set(xlabel="Days ahead", xticks=horizons)
        error.set(title=f"MAE of {target}")
        error.legend()
        skill.set(title="Skill over the last value")
        skill.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for panel in against:
            for part in bins.filter(target=target).partition_by("horizon_days"):
                agreement(panel, part, f"day {part[0, 'horizon_days']}")
            panel.set(title="Agreement", xlabel=f"Forecast {target}", ylabel="Measured")
            if panel.lines:
                panel.legend()
                diagonal(panel, through=part["prediction"].to_numpy().mean())
    return figure


def mc_dropout(coverage: pl.DataFrame) -> Figure:
    figure, [panel] = panels(1)
    lines_by_model(panel, coverage, "expected", "observed", marker="o")
    diagonal(panel)
    panel.set(title="MC dropout", xlabel="Expected coverage", ylabel="Observed", ylim=(0, 1))
    panel.legend()
    return figure


def design(findings: dict[str, Any]) -> Figure:
    figure, (variance, depth, loadings, attention) = panels(4, columns=2)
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
    shown = np.sort(np.argsort(-np.abs(weights).max(axis=1), kind="stable")[:_MOST_LOADINGS])
    extent = (0.5, weights.shape[1] + 0.5, len(shown) - 0.5, -0.5)
    image = loadings.imshow(weights[shown], "RdBu_r", aspect="auto", vmin=-1, vmax=1, extent=extent)
    loadings.set_yticks(range(len(shown)), [findings["features"][i] for i in shown], fontsize=7)
    loadings.set(title="Largest loadings", xlabel="Eigenvector")
    figure.colorbar(image)
    last_query = np.array(findings["attention"][-1])
    extent = (0.5 - last_query.shape[1], 0.5, heads + 0.5, 0.5)
    figure.colorbar(attention.imshow(last_query, aspect="auto", extent=extent))
    attention.set(
        title="Attention in the last block", xlabel="Steps from the origin", ylabel="Head"
    )
    for axis in (variance.xaxis, loadings.xaxis, attention.xaxis, attention.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return figure

"""Plots of aggregates. Draw them under `blocks.STYLE`."""

import math
import textwrap
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from icuflow.pipeline.small_cells import shown
from icuflow.store.step import Rows

_MOST_CONCEPTS = 80
_MOST_IMPORTANT = 15
_MOST_NAMED_GROUPS = 30
_MOST_OUTPUTS = 6


def panels(count: int, columns: int = 3, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows, width = math.ceil(count / columns), min(5, 10.5 / columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def diagonal(panel: Axes, through: float = 0) -> None:
    panel.axline((through, through), slope=1, color="lightgrey", linewidth=1, zorder=0)


def lines_by_model(panel: Axes, rows: pl.DataFrame, x: str, y: str, **style: Any) -> None:
    others = 0
    for part in rows.partition_by("model"):
        look: dict[str, Any] = {"color": "black", "linewidth": 2, "zorder": 3}
        if part[0, "model"] != "ensemble":
            look = {
                "color": f"C{others}",
                "linewidth": 1.2,
                "linestyle": "--" if others > 9 else "-",
            }
            others += 1
        panel.plot(part[x], part[y], label=part[0, "model"], markersize=4, **look, **style)


def flow(attrition: dict[str, Rows], people: pl.DataFrame) -> Figure:
    """`people` has the size of each source's splits."""
    texts = {
        name: [textwrap.fill(f"{row['removed']}: {row['rule']}", 52) for row in rows[1:]]
        for name, rows in attrition.items()
    }
    depth = max(map(len, texts.values()))
    lines = max((text.count("\n") + 1 for each in texts.values() for text in each), default=1)
    figure, axes = panels(len(texts), columns=2, height=max(0.62, 0.2 * lines + 0.1) * depth + 0.8)
    box = {"boxstyle": "round,pad=0.4", "facecolor": "#e8f0f9", "edgecolor": "#1f5fa8"}
    for panel, (name, rows) in zip(axes, attrition.items(), strict=True):
        panel.set(title=f"{name}: {rows[0]['rule']}", xlim=(0, 1), ylim=(depth + 0.4, -0.4))
        panel.set_axis_off()
        panel.vlines(0.1, 0, len(rows) - 1, "#1f5fa8", linewidth=1)
        for step, row in enumerate(rows):
            panel.text(0.1, step, row["remaining"], ha="center", va="center", bbox=box)
        splits = people.filter(source=name)["split", "people"].rows()
        sizes = ", ".join(f"{shown(count)} {split}" for split, count in splits) or "none"
        panel.text(0.22, len(rows) - 1, f"People: {sizes}", va="center", weight="bold")
        for step, text in enumerate(texts[name]):
            panel.hlines(step + 0.5, 0.1, 0.2, "#1f5fa8", linewidth=1)
            panel.text(0.22, step + 0.5, text, va="center")
    return figure


def coverage(concepts: pl.DataFrame) -> Figure:
    names = concepts.sort("coverage", "concept", descending=True)["concept"]
    order = names.unique(maintain_order=True)[:_MOST_CONCEPTS].to_list()
    has_shift = concepts["shift"].is_not_null().any()
    figure = Figure(
        figsize=(min(10.5, 2.5 + 0.3 * len(order)), 4.8 if has_shift else 3), layout="constrained"
    )
    axes = figure.subplots(1 + has_shift, sharex=True, squeeze=False)[:, 0]
    sources = concepts.filter(pl.col("concept").is_in(order)).partition_by("source")
    for number, rows in enumerate(sources):
        width = 0.8 / len(sources)
        x = np.array([order.index(name) for name in rows["concept"]]) - 0.4 + width * (number + 0.5)
        for panel, column in zip(axes, ("coverage", "shift"), strict=False):
            panel.bar(
                x, rows[column].fill_null(0), width, color=f"C{number}", label=rows[0, "source"]
            )
    axes[0].set(title="People with a value", ylim=(0, 1), xlim=(-0.7, len(order) - 0.3))
    axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    if has_shift:
        axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=len(sources))
        axes[1].set(title="Shift, in standard deviations")
    axes[-1].set_xticks(
        range(len(order)), order, rotation=60, ha="right", rotation_mode="anchor", fontsize=8
    )
    return figure


def performance(curves: pl.DataFrame, lead: str) -> Figure:
    figure, (roc, precision, calibration, decision) = panels(4, columns=2, height=3.8)
    drawn = {
        "roc": roc,
        "precision-recall": precision,
        "calibration after": calibration,
        "net benefit": decision,
    }
    for name, panel in drawn.items():
        lines_by_model(
            panel, curves.filter(curve=name), "x", "y", marker="o" if panel is calibration else ""
        )
    before, everyone = (
        curves.filter(curve=name, model=lead) for name in ("calibration before", "treat all")
    )
    grey: dict[str, Any] = {"color": "grey", "linestyle": ":"}
    calibration.legend(
        calibration.plot(before["x"], before["y"], **grey), [f"{lead}, before scaling"]
    )
    strategies = [
        *decision.plot(everyone["x"], everyone["y"], **grey),
        decision.axhline(0, color="grey", linewidth=1),
    ]
    decision.legend(strategies, ["treat all", "treat none"])
    diagonal(roc)
    diagonal(calibration)
    roc.set(title="ROC", xlabel="False positive rate", ylabel="Sensitivity")
    roc.legend(ncols=1 + len(roc.lines) // 9)
    precision.set(title="Precision and recall", xlabel="Recall", ylabel="Precision", ylim=(0, 1.03))
    calibration.set(title="Calibration", xlabel="Predicted risk", ylabel="Observed rate")
    most = max(0.02, everyone[0, "y"])
    decision.set(
        title="Decision curve",
        xlabel="Threshold",
        ylabel="Net benefit",
        ylim=(-0.15 * most, 1.15 * most),
    )
    return figure


def learning_curves(curves: dict[str, Rows]) -> Figure:
    figure, axes = panels(len(curves), columns=3 if len(curves) in (5, 6, 9) else 4, height=2.5)
    for panel, (model, rows) in zip(axes, curves.items(), strict=True):
        for number, seed in enumerate(pl.DataFrame(rows).partition_by("seed")):
            for column, style in (("validation_loss", "-"), ("train_loss", ":")):
                if column in seed:
                    label = None if number else column.removesuffix("_loss")
                    panel.plot(
                        seed["step"],
                        seed[column],
                        style,
                        color=f"C{number}",
                        linewidth=1,
                        label=label,
                    )
        panel.set(
            title=model, xlabel="Epoch" if "train_loss" in rows[0] else "Round", ylabel="Loss"
        )
        panel.legend()
    return figure


def subgroups(rows: pl.DataFrame, outputs: list[str]) -> Figure:
    """A forest plot for each output. Many groups, such as hospitals, get a panel in rank order."""
    is_group = pl.col("attribute") == "group"
    is_crowd = is_group & (rows.filter(is_group)["level"].n_unique() > _MOST_NAMED_GROUPS)
    parts = [
        part
        for output in (rows.partition_by(outputs)[:_MOST_OUTPUTS] if outputs else [rows])
        for part in (output.filter(~is_crowd), output.filter(is_crowd).sort("value"))
        if part.height
    ]
    tallest = max(min(part.height, _MOST_NAMED_GROUPS) for part in parts)
    figure, axes = panels(len(parts), height=0.9 + 0.22 * tallest)
    for panel, part in zip(axes, parts, strict=True):
        y, colours = np.arange(part.height), [f"C{n}" for n in part["attribute"].rle_id()]
        panel.hlines(y, part["low"], part["high"], colours, linewidth=1)
        panel.scatter(part["value"], y, 14, colours)
        names = [
            f"{attribute}: {level[:36]}{'…' * (len(level) > 36)}"
            for attribute, level in part["attribute", "level"].rows()
        ]
        if part[0, "attribute"] == "group" and part.height > _MOST_NAMED_GROUPS:
            panel.set(yticks=[], ylabel=f"{part.height} groups")
        else:
            panel.set_yticks(y, names)
        title = f"{part[0, 'target']} at day {part[0, 'horizon_days']}" if outputs else ""
        panel.set(title=title, xlabel=part[0, "metric"].upper(), ylim=(part.height - 0.5, -0.5))
    return figure


def importance(found: dict[str, dict[str, Any]]) -> Figure:
    timed = {model: about["attention"] for model, about in found.items() if about["attention"]}
    figure, (variables, *steps) = panels(1 + bool(timed), height=4.2)
    shares = [about["variables"] for about in found.values()]
    names = sorted(
        {n for s in shares for n in s}, key=lambda n: (-sum(s.get(n, 0) for s in shares), n)
    )
    names, height = names[:_MOST_IMPORTANT], 0.8 / len(found)
    for number, (model, share) in enumerate(zip(found, shares, strict=True)):
        y = np.arange(len(names)) - 0.4 + height * (number + 0.5)
        variables.barh(y, [share.get(n, 0) for n in names], height, color=f"C{number}", label=model)
        if model in timed:
            steps[0].plot(timed[model], color=f"C{number}", label=model)
    variables.set_yticks(range(len(names)), names)
    variables.set(title="Variables", ylim=(len(names) - 0.5, -0.5))
    variables.locator_params("x", steps=[1, 2, 5, 10])
    variables.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    variables.legend()
    for panel in steps:
        panel.set(
            title="Temporal attention", xlabel="Step", ylabel="Share of all attention", ylim=0
        )
    return figure

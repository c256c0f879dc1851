"""The section on how an hourly model would do as an alarm."""

import polars as pl
from matplotlib import figure

from icuflow.pipeline.report import figures
from icuflow.pipeline.report.blocks import Figure, Section
from icuflow.pipeline.report.results import Blocks, Results, title_of, wide


def alarms(results: Results, sources: list[str], silence_hours: float | None) -> Section:
    blocks: Blocks = []
    for source in sources:
        if (rows := results.of("alarms", source)).is_empty():
            continue
        metrics = rows["metric"].unique(maintain_order=True).to_list()
        caption = (
            f"In {source}, at each model's threshold, with {silence_hours:g} hours of silence "
            "after an alarm. An event is caught if an alarm sounds within the horizon before it. "
            "The warning is the mean time from that alarm to the event."
            + " The last column is the share of alarms that come before any antibiotic or culture."
            * ("before_treatment" in metrics)
        )
        by_hour = results.of("by_hour", source)
        hours = pl.format("{} to {}", "first_hour", "last_hour")
        blocks += [
            wide(f"{source}-alarms", caption, rows, ["model"], metrics, ".2f"),
            Figure(
                f"{source}-by-hour", f"By hour since admission, in {source}.", _by_hour(by_hour)
            ),
            wide(
                f"{source}-by-hour",
                f"The figures by hour since admission, in {source}.",
                by_hour.with_columns(hours=hours),
                ["model", "hours"],
                ["auroc", "auprc"],
                is_folded=True,
            ),
        ]
    return Section("Alarms", blocks)


def _by_hour(rows: pl.DataFrame) -> figure.Figure:
    drawing, panels = figures.panels(2)
    rows = rows.with_columns(middle=(pl.col("first_hour") + pl.col("last_hour")) / 2)
    for panel, metric in zip(panels, ("auroc", "auprc"), strict=True):
        figures.lines_by_model(panel, rows.filter(metric=metric), "middle", "value", marker="o")
        panel.set(title=title_of(metric), xlabel="The middle of each band of hours")
    panels[1].legend()
    return drawing

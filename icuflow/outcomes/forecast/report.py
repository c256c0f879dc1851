"""What a report says of forecasters."""

import polars as pl

from icuflow.pipeline.report import forecast_figures
from icuflow.pipeline.report.blocks import Figure
from icuflow.pipeline.report.results import Blocks, Bundles, Presentation, Results, wide


def _performance(results: Results, source: str) -> Blocks:
    metrics = results.of("metrics", source).filter(pl.col("forecasts") > 0)
    if metrics.is_empty():
        return []
    caption = (
        "Errors are in clinical units. Skill is the share of the last value's MAE that a model "
        "saves. Coverage is how often its conformal interval held the measurement."
    )
    labels = [*results.outputs, "forecasts", "model"]
    drawing = forecast_figures.performance(metrics, results.of("agreement", source, [results.lead]))
    blocks: Blocks = [
        wide(f"{source}-models", caption, metrics, labels, ["mae", "rmse", "skill", "coverage"]),
        Figure(f"{source}-forecasts", "Bars are the quartiles of what was measured.", drawing),
    ]
    if not (dropout := results.of("mc_dropout", source)).is_empty():
        caption = (
            "Normal intervals from 50 passes of MC dropout reflect the model's uncertainty, not "
            "the measurement's noise, which is why the intervals above are conformal."
        )
        blocks.append(Figure(f"{source}-mc-dropout", caption, forecast_figures.mc_dropout(dropout)))
    return blocks


def _calibration(results: Results, bundles: Bundles) -> list[str]:
    coverage = bundles[results.lead]["calibration"]["coverage"]
    return [
        "Targets were real measurements within a quarter of the horizon.",
        f"Conformal {coverage:.0%} intervals were set on the validation patients.",
    ]


PRESENTATION = Presentation(
    cards=["skill"],
    pattern=".1%",
    compared=["mae", "skill"],
    by_subgroup=["mae", "skill", "coverage"],
    counted="patients",
    performance=_performance,
    calibration=_calibration,
    blend="the mean of {}",
)

"""What a report says of models of a number."""

from icuflow.outcomes.number.metrics import METRICS
from icuflow.pipeline.report import figures, forecast_figures
from icuflow.pipeline.report.blocks import Figure
from icuflow.pipeline.report.results import Blocks, Bundles, Presentation, Results, wide


def _performance(results: Results, source: str) -> Blocks:
    if (metrics := results.of("metrics", source))["value"].is_null().all():
        return []
    caption = (
        "The baseline always says the training patients' median, and skill is the share of its "
        "MAE that a model saves. Coverage is how often the interval held the true number."
    )
    blocks: Blocks = [wide(f"{source}-models", caption, metrics, ["model"], METRICS, ".2f")]
    if not (rows := results.of("agreement", source, [results.lead])).is_empty():
        drawing, [panel] = figures.panels(1)
        forecast_figures.agreement(panel, rows, results.lead)
        panel.set(title="Agreement", xlabel="Predicted", ylabel="True")
        figures.diagonal(panel, through=rows["prediction"].to_numpy().mean())
        caption = (
            f"Of {results.lead}. Dots are the true numbers' medians, and bars their quartiles."
        )
        blocks.append(Figure(f"{source}-agreement", caption, drawing))
    return blocks


def _calibration(results: Results, bundles: Bundles) -> list[str]:
    coverage = bundles[results.lead]["calibration"]["coverage"]
    return [
        "Each model learned the number's rank. On held-out patients, its output was mapped to the "
        f"median number of those with a like output, and to a conformal {coverage:.0%} interval."
    ]


PRESENTATION = Presentation(
    cards=["mae", "skill", "coverage"],
    pattern=".2f",
    compared=["mae", "skill"],
    by_subgroup=["mae", "skill", "coverage"],
    counted="patients",
    performance=_performance,
    calibration=_calibration,
    blend="the mean of {}",
)

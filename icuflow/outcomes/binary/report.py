"""What a report says of classifiers."""

import polars as pl

from icuflow.outcomes.binary.metrics import METRICS
from icuflow.pipeline.report import figures
from icuflow.pipeline.report.blocks import Figure
from icuflow.pipeline.report.results import Blocks, Bundles, Presentation, Results, wide


def _aim(results: Results) -> str:
    of_training = results.tables["metrics"].filter(source=results.source)
    return "utility" if "utility" in of_training["metric"] else "F1"


def _performance(results: Results, source: str) -> Blocks:
    metrics, labels = results.of("metrics", source), ["model"]
    if metrics["value"].is_null().all():
        return []
    cases = results.people(source, "outcome", "yes")
    counts = f"{results.people(source)} patients, {cases} with the outcome. " if cases else ""
    blocks: Blocks = [
        wide(
            f"{source}-models",
            f"{counts}A model's seeds are averaged."
            + " A bedside score's figures are of those who have it." * bool(results.comparators),
            metrics,
            labels,
            METRICS[:4],
        ),
        wide(
            f"{source}-decisions",
            f"At each model's threshold, the one with the best {_aim(results)} on held-out "
            "patients.",
            metrics,
            labels,
            [*METRICS[4:], *["utility"] * ("utility" in metrics["metric"])],
        ),
    ]
    if (curves := results.of("curves", source)).is_empty():
        return blocks
    caption = "Net benefit is true positives less weighted false ones, per prediction."
    points = results.of("operating_points", source, [results.lead]).with_columns(
        threshold=pl.col("threshold").round(3).cast(pl.String)
        + pl.when("is_best_f1").then(pl.lit(f" (best {_aim(results)})")).otherwise(pl.lit(""))
    )
    return [
        *blocks,
        Figure(f"{source}-curves", caption, figures.performance(curves, results.lead)),
        wide(
            f"{source}-operating-points",
            f"Operating points of {results.lead}.",
            points,
            ["threshold"],
            ["sensitivity", "specificity", "ppv", "npv"],
        ),
        wide(
            f"{source}-calibration",
            "Calibration before scaling, with a temperature alone, and after a slope and an "
            "intercept. The ideal slope is 1, and the ideal intercept 0.",
            results.of("calibration", source),
            ["model", "stage"],
            ["brier", "ece", "slope", "intercept"],
            is_folded=True,
        ),
    ]


def _calibration(results: Results, bundles: Bundles) -> list[str]:
    if not bundles:
        return []
    folds = max(len(set(bundle["folds"])) for bundle in bundles.values())
    held_out = f"each seed's own fold of the training and validation patients ({folds} folds)"
    used = held_out if folds > 1 else "the validation patients"
    return [f"Early stopping, calibration and the {_aim(results)} threshold used {used}."]


PRESENTATION = Presentation(
    cards=["auroc", "auprc", "ece"],
    pattern=".3f",
    compared=["auroc", "auprc", "f1"],
    by_subgroup=["auroc", "auprc", "ece", "recall"],
    counted="patients with either outcome",
    performance=_performance,
    calibration=_calibration,
    blend="a weighted mean of the calibrated log-odds of {}",
)

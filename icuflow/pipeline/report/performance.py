"""The sections on how the models did: on the test patients, and on each external source."""

import polars as pl

from icuflow.pipeline.evaluation.metrics import METRICS
from icuflow.pipeline.evaluation.people import FEWEST_SHOWN
from icuflow.pipeline.report import figures, forecast_figures
from icuflow.pipeline.report.blocks import Figure, Section, Table, estimate, number
from icuflow.pipeline.report.results import Results, notes, title_of, wide

Blocks = list[str | Table | Figure]


def answer(results: Results, sources: list[str]) -> list[dict[str, str]]:
    """The few figures that open the page. One with no interval rests on too few patients."""
    cards = []
    for source in sources:
        rows = results.of("metrics", source, [results.lead])
        shown = ["skill"] if results.is_forecast else ["auroc", "auprc", "ece"]
        shown = shown if source == results.source else shown[:1]
        for row in rows.filter(pl.col("metric").is_in(shown)).drop_nulls("low").to_dicts():
            value, _, interval = estimate(row, ".1%" if results.is_forecast else ".3f").partition(
                " "
            )
            output = (
                f", {row['target']} at day {row['horizon_days']}" if results.is_forecast else ""
            )
            place = f"{row['patients']:,} {row['split']} patients of {source}"
            title = title_of(row["metric"]) + output
            cards.append(
                {"title": title, "value": value, "range": interval.strip("()"), "place": place}
            )
    return cards[:9]


def performance(results: Results, source: str) -> Section:
    title = "Test results" if source == results.source else f"External results: {source}"
    metrics = results.of("metrics", source)
    blocks = _forecasts(results, source) if results.is_forecast else _classifiers(results, source)
    blocks += notes(metrics.filter(pl.col("metric").is_in(["auroc", "f1", "mae", "coverage"])))
    return Section(title, [*blocks, *_comparisons(results, source)])


def _classifiers(results: Results, source: str) -> Blocks:
    metrics, labels = results.of("metrics", source), ["model"]
    counts = f"{metrics[0, 'patients']:,} patients, {metrics[0, 'positives']:,} with the outcome."
    blocks: Blocks = [
        wide(
            f"{source}-models",
            f"{counts} A model's seeds are averaged.",
            metrics,
            labels,
            METRICS[:4],
        ),
        wide(
            f"{source}-decisions",
            "At each model's threshold, the one with the best F1 on held-out patients.",
            metrics,
            labels,
            METRICS[4:],
        ),
    ]
    if (curves := results.of("curves", source)).is_empty():
        return blocks
    lead, caption = (
        [results.lead],
        "Net benefit is true positives less weighted false ones, per patient.",
    )
    points = results.of("operating_points", source, lead).with_columns(
        threshold=pl.col("threshold").round(3).cast(pl.String)
        + pl.when("is_best_f1").then(pl.lit(" (best F1)")).otherwise(pl.lit(""))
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


def _forecasts(results: Results, source: str) -> Blocks:
    metrics = results.of("metrics", source).filter(pl.col("forecasts") > 0)
    if metrics.is_empty():
        return []
    caption = (
        "Errors are in clinical units. Skill is the share of the last value's MAE that a model "
        "saves. Coverage is how often its conformal interval held the measurement."
    )
    labels = [*results.outputs, "patients", "forecasts", "model"]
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


def _compared(results: Results) -> list[str]:
    return ["mae", "skill"] if results.is_forecast else ["auroc", "auprc", "f1"]


def _comparisons(results: Results, source: str) -> Blocks:
    blocks: Blocks = []
    if not (differences := results.of("differences", source)).is_empty():
        differences = differences.filter(other=results.lead)
    if not differences.is_empty():
        caption = f"Each model minus {results.lead}, on the same resamples."
        blocks.append(
            _differences(f"{source}-differences", caption, differences, results, ["model"])
        )
    if not (seeds := results.of("seeds", source, [*results.models, *results.bases])).is_empty():
        labels, metrics, lines = [*results.outputs, "model"], _compared(results), []
        for key, part in seeds.partition_by(labels, as_dict=True).items():
            rows = [part.row(by_predicate=pl.col("metric") == m, named=True) for m in metrics]
            each = ", ".join(map(number, rows[0]["values"]))
            spreads = [f"{number(row['mean'])} (SD {number(row['std'])})" for row in rows]
            lines.append([*map(str, key), each, *spreads])
        header = [
            *map(title_of, labels),
            f"{title_of(metrics[0])} by seed",
            *map(title_of, metrics),
        ]
        caption = "Each seed alone, with their mean and sample deviation."
        blocks.append(Table(f"{source}-seeds", caption, header, lines, len(labels), is_folded=True))
    return blocks


def _differences(
    name: str, caption: str, rows: pl.DataFrame, results: Results, labels: list[str]
) -> Table:
    metrics = _compared(results)
    table = wide(name, caption, rows, [*results.outputs, *labels], metrics, "+.3f")
    p_values = rows.filter(metric=metrics[0])["p_value"]
    lines = [[*line, number(p)] for line, p in zip(table.rows, p_values, strict=True)]
    return Table(
        name, caption, [*table.header, f"p of {title_of(metrics[0])}"], lines, table.labels
    )


def experiments(results: Results) -> Section:
    if not results.bases:
        return Section("Ablations")
    source, names = results.source, list(results.bases)
    rows = results.of("metrics", source, [*sorted(set(results.bases.values())), *names])
    labels = [*results.outputs, "model"]
    blocks: Blocks = [wide("ablations", "On the test patients.", rows, labels, _compared(results))]
    if not (differences := results.of("differences", source, names)).is_empty():
        differences = differences.filter(pl.col("other") == pl.col("model").replace(results.bases))
        caption = "Each variant minus the model that it varies."
        blocks.append(
            _differences("ablation-differences", caption, differences, results, ["model"])
        )
    return Section("Ablations", blocks)


def subgroups(results: Results, sources: list[str]) -> Section:
    blocks: Blocks = [
        f"Of {results.lead}. A subgroup is suppressed if it has under {FEWEST_SHOWN} patients"
        f"{'' if results.is_forecast else ' with either outcome'}. A group is a period in MIMIC-IV "
        "and a hospital in eICU."
    ]
    metrics = (
        ["mae", "skill", "coverage"] if results.is_forecast else ["auroc", "auprc", "ece", "recall"]
    )
    for source in sources:
        rows = results.of("subgroups", source, [results.lead])
        if rows.is_empty() or rows["value"].is_null().all():
            blocks.append(f"In {source}, no subgroup is large enough.")
            continue
        is_hidden = pl.col("patients").is_null()
        rows = rows.with_columns(pl.col("attribute").str.replace("_", " "))
        groups = rows.filter(attribute="group")["level"]
        rows = rows.filter(~(is_hidden & (pl.col("attribute") == "group")))
        shown = rows.filter(~is_hidden, metric=metrics[0])
        caption = f"{title_of(metrics[0])} in {source}."
        if len(groups):
            large = shown.filter(attribute="group")["level"].n_unique()
            caption += f" {large} of its {groups.n_unique()} groups are large enough."
        rows = rows.with_columns(pl.col("patients").cast(pl.String).fill_null("suppressed"))
        labels = [*results.outputs, "attribute", "level", "patients"]
        blocks += [
            Figure(f"{source}-subgroups", caption, figures.subgroups(shown, results.outputs)),
            wide(
                f"{source}-subgroups",
                f"Subgroups of {source}.",
                rows,
                labels,
                metrics,
                is_folded=True,
            ),
        ]
        if not (ratios := results.of("disparities", source, [results.lead])).is_empty():
            labels = [*results.outputs, "attribute", "worst", "best"]
            lines = [
                [*map(str, row[:-1]), number(row[-1], ".2f")]
                for row in ratios[[*labels, "ratio"]].rows()
            ]
            caption = (
                f"The worst subgroup's {title_of(metrics[0])} over the best one's, in {source}."
            )
            header = [*map(title_of, labels), "Ratio"]
            blocks.append(Table(f"{source}-disparities", caption, header, lines, len(labels)))
    return Section("Subgroups", blocks)

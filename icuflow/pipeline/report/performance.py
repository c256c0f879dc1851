"""The sections on how the models did: on the test patients, and on each external source."""

import polars as pl

from icuflow.pipeline.report import figures
from icuflow.pipeline.report.blocks import Figure, Section, Table, estimate, number
from icuflow.pipeline.report.results import Blocks, Results, notes, title_of, wide
from icuflow.pipeline.small_cells import TOO_FEW


def answer(results: Results, sources: list[str]) -> list[dict[str, str]]:
    """The few figures that open the page. One with no interval rests on too few patients."""
    cards = []
    for source in sources:
        rows = results.of("metrics", source, [results.lead])
        shown = results.presentation.cards[: None if source == results.source else 1]
        for row in rows.filter(pl.col("metric").is_in(shown)).drop_nulls("low").to_dicts():
            value, _, interval = estimate(row, results.presentation.pattern).partition(" ")
            output = " at day ".join(str(row[name]) for name in results.outputs)
            place = f"{results.people(source) or 'The'} {row['split']} patients of {source}"
            title = title_of(row["metric"]) + (output and f", {output}")
            cards.append(
                {"title": title, "value": value, "range": interval.strip("()"), "place": place}
            )
    return cards[:9]


def performance(results: Results, source: str) -> Section:
    title = "Test results" if source == results.source else f"External results: {source}"
    metrics = results.of("metrics", source)
    blocks = results.presentation.performance(results, source)
    blocks += notes(metrics.filter(pl.col("metric").is_in(["auroc", "f1", "mae", "coverage"])))
    return Section(title, [*blocks, *_comparisons(results, source)])


def _comparisons(results: Results, source: str) -> Blocks:
    blocks: Blocks = []
    if not (differences := results.of("differences", source)).is_empty():
        differences = differences.filter(other=results.lead)
    if not differences.is_empty():
        caption = f"Each model minus {results.lead}, on the same resamples."
        caption += " A bedside score is compared on those who have it." * bool(results.comparators)
        blocks.append(
            _differences(f"{source}-differences", caption, differences, results, ["model"])
        )
    if not (seeds := results.of("seeds", source, [*results.models, *results.bases])).is_empty():
        labels, metrics, lines = [*results.outputs, "model"], results.presentation.compared, []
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
    metrics = results.presentation.compared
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
    blocks: Blocks = [
        wide("ablations", "On the test patients.", rows, labels, results.presentation.compared)
    ]
    if not (differences := results.of("differences", source, names)).is_empty():
        differences = differences.filter(pl.col("other") == pl.col("model").replace(results.bases))
        caption = "Each variant minus the model that it varies."
        blocks.append(
            _differences("ablation-differences", caption, differences, results, ["model"])
        )
    return Section("Ablations", blocks)


def subgroups(results: Results, sources: list[str]) -> Section:
    blocks: Blocks = [
        f"Of {results.lead}. A subgroup with {TOO_FEW} {results.presentation.counted} is merged "
        "with others. A group is a period, hospital or set of the source."
    ]
    metrics = results.presentation.by_subgroup
    for source in sources:
        rows = results.of("subgroups", source, [results.lead])
        if rows.is_empty() or rows["value"].is_null().all():
            blocks.append(f"In {source}, no subgroup is large enough.")
            continue
        rows = rows.with_columns(pl.col("attribute").str.replace("_", " "))
        shown = rows.filter(metric=metrics[0]).drop_nulls("value")
        caption = f"{title_of(metrics[0])} in {source}."
        labels = [*results.outputs, "attribute", "level", *["patients"] * (not results.outputs)]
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

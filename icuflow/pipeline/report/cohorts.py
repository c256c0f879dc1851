"""The sections on who and what the models saw."""

from pathlib import Path

import polars as pl

from icuflow.pipeline.evaluation.people import FEWEST_SHOWN
from icuflow.pipeline.report import figures
from icuflow.pipeline.report.blocks import Figure, Section, Table, number
from icuflow.pipeline.report.results import Results, title_of


def cohorts(results: Results, files: dict[str, Path]) -> Section:
    attrition = {
        name: pl.read_parquet(path.with_name("attrition.parquet"), glob=False)
        for name, path in files.items()
    }
    counts = [
        [name, rule, f"{removed:,}", f"{remaining:,}"]
        for name, table in attrition.items()
        for rule, removed, remaining in table.rows()
    ]
    header = ["Source", "Rule", "Removed", "Remaining"]
    drawing = figures.flow(attrition, results.tables["table_one"].filter(attribute="people"))
    return Section(
        "Cohort",
        [
            Figure("cohort-flow", "Rules that removed nobody are left out.", drawing),
            Table("cohort-flow", "Every rule, in order.", header, counts, 2, is_folded=True),
            _table_one(results.tables["table_one"]),
        ],
    )


def _table_one(counts: pl.DataFrame) -> Table:
    columns = counts.select("source", "split").unique(maintain_order=True).rows()
    cells: dict[tuple[str, str], dict[tuple[str, str], str]] = {}
    order = counts["attribute"].unique(maintain_order=True).to_list()
    ordered = counts.sort(pl.col("attribute").cast(pl.Enum(order)), "level")
    for source, split, attribute, level, people, at_least, share in ordered.rows():
        text = "suppressed" if people is None else f"{people:,}"
        if at_least:
            text = f"{at_least:,} to {at_least + FEWEST_SHOWN - 2:,}"
        if people is not None and attribute != "people":
            text += f" ({share:.1%})"
        cells.setdefault((title_of(attribute), level), {})[source, split] = text
    lines = [[*key, *(row.get(column, "") for column in columns)] for key, row in cells.items()]
    caption = (
        f"Table one. A count under {FEWEST_SHOWN} is suppressed. If the total would give it away, "
        "the largest count is shown as a range."
    )
    header = ["Attribute", "Level", *(f"{source} {split}" for source, split in columns)]
    return Table("table-one", caption, header, lines, 2)


def measurements(results: Results) -> Section:
    concepts = results.tables["concepts"]
    if concepts["coverage"].is_null().all():
        return Section("Missingness", [f"No concept is measured in {FEWEST_SHOWN} people."])
    patterns = {
        "coverage": ".1%",
        "median_count": "g",
        "mean": ".4g",
        "std": ".3g",
        "shift": "+.2f",
    }
    lines = [
        [row["concept"], row["source"], *(number(row[n], p) for n, p in patterns.items())]
        for row in concepts.sort("concept", maintain_order=True).to_dicts()
    ]
    header = ["Concept", "Source", "Measured in", "Median count", "Mean", "SD", "Shift"]
    caption = "The share of people with at least one value."
    if concepts["shift"].is_not_null().any():
        caption += f" Shift is the standardised difference of people's means from {results.source}."
    drawing = figures.coverage(concepts.drop_nulls("coverage"))
    table = Table(
        "concepts", "Each person's own mean, by concept.", header, lines, 2, is_folded=True
    )
    return Section("Missingness", [Figure("missingness", caption, drawing), table])

"""The sections on who and what the models saw."""

from pathlib import Path

import polars as pl

from icuflow.pipeline.examples import shown_attrition
from icuflow.pipeline.report import figures
from icuflow.pipeline.report.blocks import Figure, Section, Table, number
from icuflow.pipeline.report.results import Results, title_of
from icuflow.pipeline.small_cells import FEWEST, TOO_FEW, shown


def cohorts(results: Results, files: dict[str, Path]) -> Section:
    attrition = {
        name: pl.read_parquet(path.with_name("attrition.parquet"), glob=False)
        for name, path in files.items()
    }
    flows = {name: shown_attrition(table) for name, table in attrition.items()}
    counts = [[name, *row.values()] for name, rows in flows.items() for row in rows]
    counts += [
        [name, rule, "0", ""]
        for name, table in attrition.items()
        for rule in table[1:].filter(removed=0)["rule"]
    ]
    header, table_one = ["Source", "Rule", "Removed", "Remaining"], results.tables["table_one"]
    drawing = figures.flow(flows, table_one.filter(attribute="people"))
    caption = f"A rule that removed {TOO_FEW} is shown together with a neighbour."
    tables = [
        _table_one("table-one" + f"-{name}" * (name != results.source), rows)
        for name in files
        if (rows := table_one.filter(source=name)).height
    ]
    return Section(
        "Cohort",
        [
            Figure("cohort-flow", caption, drawing),
            Table("cohort-flow", "Every rule.", header, counts, 2, is_folded=True),
            *tables,
        ],
    )


def _table_one(name: str, counts: pl.DataFrame) -> Table:
    splits = counts["split"].unique(maintain_order=True).to_list()
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for _, split, attribute, level, people, share in counts.rows():
        text = shown(people) + (f" ({share:.1%})" if share else "")
        cells.setdefault((title_of(attribute), level), {})[split] = text
    lines = [[*key, *(row.get(x, "too few") for x in splits)] for key, row in cells.items()]
    caption = (
        f"Table one, for {counts[0, 'source']}. A level or split with {TOO_FEW} people is merged "
        "with a neighbour. An attribute that would be left with one level is not shown."
    )
    return Table(name, caption, ["Attribute", "Level", *splits], lines, 2)


def measurements(results: Results) -> Section:
    concepts = results.tables["concepts"]
    if concepts["coverage"].is_null().all():
        return Section("Missingness", [f"No concept is measured in {FEWEST} people."])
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
    header = ["Concept", "Source", "Measured in at least", "Median count", "Mean", "SD", "Shift"]
    caption = f"The share of people with a value. Where {TOO_FEW} have none, it is a lower bound."
    if concepts["shift"].is_not_null().any():
        caption += f" Shift is the standardised difference of people's means from {results.source}."
    drawing = figures.coverage(concepts.drop_nulls("coverage"))
    table = Table(
        "concepts", "Each person's own mean, by concept.", header, lines, 2, is_folded=True
    )
    return Section("Missingness", [Figure("missingness", caption, drawing), table])

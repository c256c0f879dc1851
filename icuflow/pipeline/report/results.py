"""The aggregates that a report draws on, and tables made from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from icuflow.pipeline.report.blocks import Figure, Section, Table, estimate
from icuflow.pipeline.step_settings import Wording

TITLES = {
    **{name: name.upper() for name in ("auroc", "auprc", "ece", "mae", "rmse", "ppv", "npv")},
    "horizon_days": "Days ahead",
    "mae_of_median": "The median's MAE",
}


def title_of(name: str) -> str:
    return TITLES.get(name, name.replace("_", " ").capitalize())


Blocks = list[str | Table | Figure]
Bundles = dict[str, dict[str, Any]]
"""Each model's `bundle.json`."""
type TaskSection = Callable[[Results], Section]


@dataclass(frozen=True)
class Presentation:
    """An outcome's part in the report."""

    cards: list[str]
    """The metrics that open the page."""
    pattern: str
    """How the cards write them."""
    compared: list[str]
    by_subgroup: list[str]
    counted: str
    """What a subgroup must have enough of."""
    performance: Callable[[Results, str], Blocks]
    """On a source."""
    calibration: Callable[[Results, Bundles], list[str]]
    """Sentences for the methods."""
    blend: str
    """What the ensemble is, with `{}` for its members."""


@dataclass(frozen=True)
class Results:
    presentation: Presentation
    wording: Wording
    outputs: list[str]
    """The columns that tell apart an example's predictions."""
    source: str
    tables: dict[str, pl.DataFrame]
    """By file name. One that could not be estimated is absent."""
    models: list[str]
    """The study's own, with the one that leads the report first."""
    bases: dict[str, str]
    """For each experiment, the model that it varies."""
    comparators: list[str]

    @property
    def lead(self) -> str:
        return [*self.models, *self.comparators][0]

    def people(self, source: str, attribute: str = "people", level: str = "all") -> str | None:
        """Among the source's test or external patients, if table one shows that count."""
        rows = self.tables["table_one"].filter(source=source, attribute=attribute, level=level)
        counts = rows.filter(pl.col("split").is_in(["test", "external"]))["people"].drop_nulls()
        return f"{counts[0]:,}" if len(counts) else None

    def of(self, table: str, source: str, models: Iterable[str] | None = None) -> pl.DataFrame:
        """The test or external rows, in the order of the models. Empty if there are none."""
        rows = self.tables.get(table)
        order = [*self.models, *self.comparators] if models is None else list(models)
        if rows is None or rows.is_empty():
            return pl.DataFrame()
        rows = rows.filter(
            pl.col("model").is_in(order), pl.col("split") != "validation", source=source
        )
        by_output = [name for name in self.outputs if name in rows]
        return rows.sort(*by_output, pl.col("model").cast(pl.Enum(order)), maintain_order=True)


def wide(
    name: str,
    caption: str,
    rows: pl.DataFrame,
    labels: list[str],
    metrics: Iterable[str],
    pattern: str = ".3f",
    **options: Any,
) -> Table:
    """A row for each combination of the labels, and a column for each metric."""
    metrics, lines = list(metrics), []
    for key, part in rows.partition_by(labels, as_dict=True).items():
        cells = {row["metric"]: estimate(row, pattern) for row in part.to_dicts()}
        lines.append([*map(str, key), *(cells.get(metric, "n/a") for metric in metrics)])
    header = [title_of(column) for column in (*labels, *metrics)]
    return Table(name, caption, header, lines, len(labels), **options)


def notes(rows: pl.DataFrame) -> list[str]:
    """Why a figure is missing."""
    reasons = rows.drop_nulls("note").group_by("note", maintain_order=True)
    return [
        f"{', '.join(map(title_of, metrics))}: {note}."
        for note, metrics in reasons.agg(pl.col("metric").unique(maintain_order=True)).rows()
    ]

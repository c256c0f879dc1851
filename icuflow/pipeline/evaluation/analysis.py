"""The tables of `evaluation/`, from the predictions alone, so that every model gets them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.pipeline.evaluation import bootstrap
from icuflow.pipeline.evaluation.bootstrap import Measure, labelled
from icuflow.pipeline.evaluation.people import MOST_MERGED_LEVELS, SUBGROUPS, in_order
from icuflow.pipeline.evaluation.schemas import ANALYSIS
from icuflow.pipeline.examples import empty_table
from icuflow.pipeline.small_cells import FEWEST, merged, pooled
from icuflow.store.step import Build, Summary

Models = dict[str, pl.DataFrame]
"""Each model's predictions for the same patients, in the same order."""

_OTHERS = "others"
_MOST_LEVELS = 1000


@dataclass(frozen=True)
class Analysis:
    """An outcome's part in it."""

    measure: Callable[[pl.DataFrame], tuple[Measure, int]]
    compared: tuple[str, ...]
    """The first is the one by which subgroups are ranked."""
    is_lower_better: bool
    smallest_count: pl.Expr
    """Of the patients in some predictions, or of those with either outcome."""
    has_a_row_each: bool
    own_tables: Callable[[pl.DataFrame], Iterator[tuple[str, pl.DataFrame]]]
    """From one model's predictions, by name."""


def analyse(
    build: Build,
    predictions: Path,
    comparators: Path | None,
    analysis: Analysis,
    outputs: list[str],
) -> Summary:
    """For test and external patients. A table is left out where they are too few for it."""
    rows = pl.scan_parquet(predictions, glob=False).filter(pl.col("split") != "validation")
    bedside = pl.read_parquet(comparators, glob=False) if comparators else rows.head(0).collect()
    keys = ["source", "split", *outputs]
    places = rows.select(keys).unique().sort(keys).collect().to_dicts()
    tables = defaultdict(list)
    for number, place in enumerate(places):
        build.progress("resampling", number / len(places))
        parts = rows.filter(**place).collect().partition_by("model")
        scores = {x[0, "model"]: x for x in bedside.filter(**place).partition_by("model")}
        models = {x[0, "model"]: x for x in parts if x[0, "model"] not in scores}
        made = [_tables(models, analysis)] * bool(models)
        made += [_against(name, part, models, analysis) for name, part in scores.items()]
        for name, table in chain(*made):
            tables[name].append(labelled(table, **place))
    for name, found in tables.items():
        pl.concat(found, how="vertical_relaxed").write_parquet(build.out.with_stem(name))
    if "seeds" not in tables:
        empty_table(ANALYSIS["seeds"]).write_parquet(build.out)
    return Summary({"tables": ", ".join(sorted(tables)) or "none: too few patients"})


def _tables(models: Models, analysis: Analysis) -> Iterator[tuple[str, pl.DataFrame]]:
    anyone = next(iter(models.values()))
    if anyone.select(analysis.smallest_count).item() < FEWEST:
        return
    for model, rows in models.items():
        if rows[0, "seeds"] is not None:
            yield "seeds", labelled(_by_seed(rows, analysis), model=model)
    if len(models) > 1:
        yield "differences", _differences(models, combinations(models, 2), analysis)
    for model, rows in models.items():
        for name, table in analysis.own_tables(rows):
            yield name, labelled(table, model=model)
    for attribute in (*SUBGROUPS, "group"):
        if len(cells := subgroups_of(anyone, attribute, analysis.smallest_count)) > 1:
            subgroups = labelled(_by_level(models, cells, analysis), attribute=attribute)
            yield "subgroups", subgroups
            yield "disparities", _worst_to_best(subgroups, analysis)


def _against(
    score: str, rows: pl.DataFrame, models: Models, analysis: Analysis
) -> Iterator[tuple[str, pl.DataFrame]]:
    """A bedside score's own tables, and its differences from the models on those who have it."""
    yield from _tables({score: rows}, analysis)
    if models and rows.select(analysis.smallest_count).item() >= FEWEST:
        has_it = pl.col("example_id").is_in(rows["example_id"].implode())
        shared = {name: x.filter(has_it).sort("example_id") for name, x in models.items()}
        pairs = [(score, model) for model in models]
        yield "differences", _differences(shared | {score: rows}, pairs, analysis)


def _by_seed(rows: pl.DataFrame, analysis: Analysis) -> pl.DataFrame:
    """Each seed alone, and their mean and sample deviation. None of it is their averaged output."""
    seeds = rows[0, "seeds"].to_list()
    alone = [
        bootstrap.observed(
            *analysis.measure(rows.with_columns(prediction=pl.col("by_seed").list.get(n)))
        )
        for n in range(len(seeds))
    ]
    metrics = [name for name in analysis.compared if name != "coverage"]  # a seed has no interval
    values = pl.col("values").list.eval(pl.element().fill_nan(None))
    return pl.DataFrame(
        {"metric": metrics, "values": [[float(one[name][0]) for one in alone] for name in metrics]}
    ).with_columns(values, seeds=seeds, mean=values.list.mean(), std=values.list.std())


def _differences(
    models: Models, pairs: Iterable[tuple[str, str]], analysis: Analysis
) -> pl.DataFrame:
    """`model` minus `other` on the same resamples, with a two-sided p-value."""
    values = {name: bootstrap.resampled(*analysis.measure(rows)) for name, rows in models.items()}
    parts = []
    for model, other in pairs:
        gaps = {name: values[model][name] - values[other][name] for name in analysis.compared}
        tails = [min((gap[1:] <= 0).sum(), (gap[1:] >= 0).sum()) for gap in gaps.values()]
        p_values = np.minimum(1, 2 * (np.array(tails) + 1) / (bootstrap.RESAMPLES + 1))
        p_value = pl.when(pl.col("low").is_not_null()).then(pl.Series(p_values))
        table = bootstrap.with_intervals(gaps).with_columns(p_value=p_value)
        mirrored = table.with_columns(
            value=-pl.col("value"), low=-pl.col("high"), high=-pl.col("low")
        )
        parts += [
            labelled(table, model=model, other=other),
            labelled(mirrored, model=other, other=model),
        ]
    return pl.concat(parts)


def subgroups_of(
    rows: pl.DataFrame, attribute: str, smallest_count: pl.Expr
) -> dict[str, list[int]]:
    """The rows of each level, with those that have too few patients merged or pooled."""
    levels = rows[attribute].fill_null("unknown")
    if len(names := in_order(levels)) > _MOST_LEVELS:
        return {}
    positions = dict(
        levels.to_frame("level").with_row_index().group_by("level").agg("index").rows()
    )
    counted = rows["subject_id", "label"]

    def rows_of(run: list[str]) -> list[int]:
        return sorted(row for level in run for row in positions[level])

    def is_enough(run: list[str]) -> bool:
        return bool(counted[rows_of(run)].select(smallest_count).item() >= FEWEST)

    if attribute != "group" and len(names) <= MOST_MERGED_LEVELS:
        return {" or ".join(run): rows_of(run) for run in merged(names, is_enough)}
    alone, rest = pooled(names, is_enough)
    return {name: positions[name] for name in alone} | ({_OTHERS: rows_of(rest)} if rest else {})


def _by_level(models: Models, cells: dict[str, list[int]], analysis: Analysis) -> pl.DataFrame:
    parts = []
    for level, chosen in cells.items():
        for model, rows in models.items():
            measure, patients = analysis.measure(rows[chosen])
            values = bootstrap.resampled(measure, patients)
            metrics = bootstrap.with_intervals({name: values[name] for name in analysis.compared})
            # Where people have several rows, these are not the people that table one counts.
            count = pl.lit(patients if analysis.has_a_row_each else None, pl.Int64)
            parts.append(labelled(metrics.with_columns(patients=count), level=level, model=model))
    return pl.concat(parts)


def _worst_to_best(subgroups: pl.DataFrame, analysis: Analysis) -> pl.DataFrame:
    """Among the known levels that are shown, if there are two."""
    level, value = pl.col("level"), pl.col("value")
    return (
        subgroups.filter(
            ~level.is_in(["unknown", _OTHERS]), value.is_not_null(), metric=analysis.compared[0]
        )
        .sort("value", "level", descending=analysis.is_lower_better)
        .group_by("attribute", "model", "metric")
        .agg(worst=level.first(), best=level.last(), ratio=value.first() / value.last())
        .filter(pl.col("worst") != pl.col("best"))
        .sort("model")
    )

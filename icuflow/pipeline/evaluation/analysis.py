"""The tables of `evaluation/`, from the predictions alone, so that every model gets them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.pipeline.evaluation import bootstrap
from icuflow.pipeline.evaluation.bootstrap import Measure, labelled
from icuflow.pipeline.evaluation.calibration import calibration_table
from icuflow.pipeline.evaluation.curves import curves_table, operating_points
from icuflow.pipeline.evaluation.forecast_metrics import forecast_measure
from icuflow.pipeline.evaluation.metrics import classification_measure
from icuflow.pipeline.evaluation.people import FEWEST_SHOWN, SUBGROUPS
from icuflow.pipeline.store.step import Build, Summary

Models = dict[str, pl.DataFrame]
"""Each model's predictions for the same patients, in the same order."""

_FEWEST_TO_COMPARE = 5
_MOST_LEVELS = 1000


@dataclass(frozen=True)
class _Kind:
    measure: Callable[[pl.DataFrame], tuple[Measure, int]]
    compared: tuple[str, ...]
    """The first is the one by which subgroups are ranked."""
    is_lower_better: bool
    smallest_count: pl.Expr


_CLASSIFIERS = _Kind(
    classification_measure,
    ("auroc", "auprc", "brier", "ece", "f1", "accuracy", "precision", "recall"),
    is_lower_better=False,
    smallest_count=pl.min_horizontal(pl.col("label").sum(), (1 - pl.col("label")).sum()),
)
_FORECASTERS = _Kind(
    forecast_measure,
    ("mae", "rmse", "skill", "coverage"),
    is_lower_better=True,
    smallest_count=pl.col("subject_id").n_unique(),
)


def analyse(build: Build, predictions: Path) -> Summary:
    """For test and external patients. A table is left out where they are too few for it."""
    rows = pl.scan_parquet(predictions, glob=False).filter(pl.col("split") != "validation")
    keys = [
        key for key in ("source", "split", "target", "horizon_days") if key in rows.collect_schema()
    ]
    kind = _FORECASTERS if "target" in keys else _CLASSIFIERS
    places = rows.select(keys).unique().sort(keys).collect().to_dicts()
    tables = defaultdict(list)
    for number, place in enumerate(places):
        build.progress("resampling", number / len(places))
        parts = rows.filter(**place).collect().partition_by("model")
        for name, table in _tables({part[0, "model"]: part for part in parts}, kind):
            tables[name].append(labelled(table, **place))
    for name, found in tables.items():
        pl.concat(found, how="vertical_relaxed").write_parquet(build.out.with_stem(name))
    if "seeds" not in tables:
        pl.DataFrame(schema={"model": pl.String}).write_parquet(build.out)
    return Summary({"tables": ", ".join(sorted(tables)) or "none: too few patients"})


def _tables(models: Models, kind: _Kind) -> Iterator[tuple[str, pl.DataFrame]]:
    anyone = next(iter(models.values()))
    smallest = anyone.select(kind.smallest_count).item()
    for model, rows in models.items():
        if rows[0, "seeds"] is not None:
            yield "seeds", labelled(_by_seed(rows, kind), model=model)
    if smallest < _FEWEST_TO_COMPARE:
        return
    if len(models) > 1:
        yield "differences", _differences(models, kind)
    for model, rows in models.items():
        if kind is _CLASSIFIERS:
            yield "curves", labelled(curves_table(rows), model=model)
            yield "calibration", labelled(calibration_table(rows), model=model)
            yield "operating_points", labelled(operating_points(rows), model=model)
        elif smallest >= FEWEST_SHOWN:
            yield "agreement", labelled(_agreement(rows), model=model)
    for attribute in (*SUBGROUPS, "group"):
        if 1 < anyone[attribute].n_unique() <= _MOST_LEVELS:
            subgroups = labelled(_by_level(models, attribute, kind), attribute=attribute)
            yield "subgroups", subgroups
            yield "disparities", _worst_to_best(subgroups, kind)


def _by_seed(rows: pl.DataFrame, kind: _Kind) -> pl.DataFrame:
    """Each seed alone, and their mean and sample deviation. None of it is their averaged output."""
    seeds = rows[0, "seeds"].to_list()
    alone = [
        bootstrap.observed(
            *kind.measure(rows.with_columns(prediction=pl.col("by_seed").list.get(n)))
        )
        for n in range(len(seeds))
    ]
    metrics = [name for name in kind.compared if name != "coverage"]  # intervals are the average's
    values = pl.col("values").list.eval(pl.element().fill_nan(None))
    return pl.DataFrame(
        {"metric": metrics, "values": [[float(one[name][0]) for one in alone] for name in metrics]}
    ).with_columns(values, seeds=seeds, mean=values.list.mean(), std=values.list.std())


def _differences(models: Models, kind: _Kind) -> pl.DataFrame:
    """`model` minus `other` on the same resamples, with a two-sided p-value."""
    values = {name: bootstrap.resampled(*kind.measure(rows)) for name, rows in models.items()}
    parts = []
    for model, other in combinations(models, 2):
        gaps = {name: values[model][name] - values[other][name] for name in kind.compared}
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


def _by_level(models: Models, attribute: str, kind: _Kind) -> pl.DataFrame:
    levels = next(iter(models.values()))[attribute].fill_null("unknown")
    positions = levels.to_frame("level").with_row_index().group_by("level").agg("index")
    parts = []
    for level, chosen in positions.sort("level").rows():
        for model, rows in models.items():
            cell, patients = rows[chosen], None
            metrics = bootstrap.not_estimated(
                kind.compared, f"suppressed, since a count is under {FEWEST_SHOWN}"
            )
            if cell.select(kind.smallest_count).item() >= FEWEST_SHOWN:
                measure, patients = kind.measure(cell)
                values = bootstrap.resampled(measure, patients)
                metrics = bootstrap.with_intervals({name: values[name] for name in kind.compared})
            metrics = metrics.with_columns(patients=pl.lit(patients, pl.Int64))
            parts.append(labelled(metrics, level=level, model=model))
    return pl.concat(parts)


def _worst_to_best(subgroups: pl.DataFrame, kind: _Kind) -> pl.DataFrame:
    """Among the known levels that are shown, if there are two."""
    level, value = pl.col("level"), pl.col("value")
    return (
        subgroups.filter(level != "unknown", value.is_not_null(), metric=kind.compared[0])
        .sort("value", "level", descending=kind.is_lower_better)
        .group_by("attribute", "model", "metric")
        .agg(worst=level.first(), best=level.last(), ratio=value.first() / value.last())
        .filter(pl.col("worst") != pl.col("best"))
        .sort("model")
    )


def _agreement(rows: pl.DataFrame) -> pl.DataFrame:
    """Measured against forecast values, in up to ten bins of the forecast."""
    bins = (
        (pl.col("prediction").rank("ordinal") - 1)
        * min(10, rows.height // FEWEST_SHOWN)
        // pl.len()
    )
    label = pl.col("label")
    return (
        rows.group_by(bins.alias("bin"))
        .agg(
            pl.col("prediction").mean(),
            measured=label.mean(),
            low=label.quantile(0.25, "linear"),
            high=label.quantile(0.75, "linear"),
            patients=pl.col("subject_id").n_unique(),
        )
        .filter(pl.col("patients") >= FEWEST_SHOWN)
        .sort("bin")
    )

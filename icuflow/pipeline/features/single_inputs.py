"""Finds an input that gives the label away by itself, which in clinical data means a leak."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.pipeline.features.observations import concepts_in
from icuflow.pipeline.features.series import Series, series_in_parts
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.splits.partition import is_case, training_examples
from icuflow.store.step import Build, Check, Summary

_HIGHEST_AUROC = 0.98
_FEWEST_OF_AN_OUTCOME = 20
_STATIC = ("age", "sex", "unit_type")


def check_single_inputs(
    build: Build,
    partition: Path,
    observations: Path,
    trusted: list[str],
    defined: list[str],
    may_leak: bool,
) -> Summary:
    """Writes the inputs that do, which is none unless the task may leak. A `trusted` name must be
    observed or `defined`."""
    training, concepts = training_examples(partition), concepts_in(observations)
    parts = series_in_parts(observations, training, concepts)
    require_known("trusted_inputs", trusted, [*concepts, *defined, *_STATIC])
    label = is_case(training).to_numpy()
    found = giveaways(_inputs(training, parts, concepts), label, trusted)
    build.out.write_text(json.dumps(found))
    return Summary(checks=[check_of(found, trusted, not may_leak)])


def giveaways(
    inputs: Iterable[tuple[str, str, np.ndarray]], label: np.ndarray, trusted: list[str]
) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, what, values in inputs:
        is_measured = ~np.isnan(values)
        if name not in (*trusted, *found):
            auroc, lowest = auroc_with_lower_bound(values[is_measured], label[is_measured])
            if lowest > _HIGHEST_AUROC:
                found[name] = f"{name} ({what}: AUROC {auroc:.3f})"
    return found


def check_of(found: dict[str, str], trusted: list[str], is_hard: bool) -> Check:
    detail = f"by itself, each of these gives the label away: {', '.join(found.values())}"
    remedy = (
        "It is probably the label, or was recorded after the outcome. Check its times, or add it "
        "to the source's label_only or the task's exclude_concepts. If it really is known at the "
        f"prediction time, add trusted_inputs = {[*trusted, *found]} to the task."
    )
    detail = detail if found else "no input alone comes near the label"
    return Check("no_input_gives_the_label_away", not found, detail, is_hard, remedy)


def _inputs(
    training: pl.DataFrame, parts: Iterable[Series], concepts: list[str]
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each by stay, and NaN where there is nothing to go by."""
    tables = defaultdict(list)
    for series in parts:
        statistics = series.statistics(series.values) | {
            "first": series.values[series.starts],
            "time of the first": series.elapsed[series.starts],
            "time of the last": series.elapsed[series.ends],
        }
        for what, by_series in statistics.items():
            shape = len(concepts), len(series.example_ids)
            tables[what].append(np.full(shape, 0.0 if what == "count" else np.nan))
            tables[what][-1][series.variable, series.stay] = by_series
    for index, concept in enumerate(concepts):
        for what, by_part in tables.items():
            yield concept, what, np.concatenate([table[index] for table in by_part])
    yield "age", "value", training["age"].to_numpy().astype(float)
    for name in _STATIC[1:]:
        for level in training[name].drop_nulls().unique().sort():
            yield name, level, (training[name] == level).cast(pl.Float64).to_numpy()


def auroc_with_lower_bound(values: np.ndarray, label: np.ndarray) -> tuple[float, float]:
    """In whichever direction is the better, with DeLong's 95% interval."""
    cases, others = np.sort(values[label]), np.sort(values[~label])
    if min(len(cases), len(others)) < _FEWEST_OF_AN_OUTCOME:
        return 0.5, 0.0

    def shares_below(these: np.ndarray, among: np.ndarray) -> np.ndarray:
        return (among.searchsorted(these) + among.searchsorted(these, "right")) / (2 * len(among))

    placements = shares_below(cases, others), shares_below(others, cases)
    auroc = max(shares.mean() for shares in placements)
    return auroc, auroc - 1.96 * np.sqrt(sum(x.var(ddof=1) / len(x) for x in placements))

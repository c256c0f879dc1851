"""Sums up each patient's inputs, and fits a profile to those of the training patients."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.files import read_json
from icuflow.pipeline.features.single_inputs import auroc_with_lower_bound
from icuflow.pipeline.profiles.profile import Input, Population, Profile, Usual, variables_of
from icuflow.pipeline.small_cells import FEWEST, least_share
from icuflow.pipeline.sources.own_concepts import Units
from icuflow.pipeline.splits.partition import is_case, training_examples
from icuflow.store.step import Build, Summary

# Too little is half of what all but this share of the training patients had.
_SPARSEST = 0.02
# An input that tells nothing by itself may still help beside others.
_LEAST_STRENGTH = 0.01
_FEWEST_TO_RULE_OUT = 20


@dataclass(frozen=True)
class Measured:
    """A record is an example's window or, where examples share their values, a person."""

    means: np.ndarray
    """[record, variable], NaN where there is no value."""
    steps: np.ndarray
    """By record, the steps from its first value to its last, or 0 with none."""
    record: np.ndarray
    """By example."""

    @classmethod
    def of(
        cls,
        values: pl.LazyFrame,
        examples: pl.DataFrame,
        variables: list[str],
        states: Iterable[str],
        width: float | None,
    ) -> Measured:
        """`values` starts with a column of the examples. With a `width`, its third is the time."""
        key, _, elapsed, *_ = values.collect_schema().names()
        keys, record = np.unique(examples[key].to_numpy(), return_inverse=True)
        wanted = pl.col(key).is_in(examples[key].implode()) & pl.col("concept").is_in(variables)
        step = pl.col(elapsed).clip(0) // (width or 1)
        span = step.max() - step.min() + 1 if width else pl.len()
        is_measured = ~pl.col("concept").is_in(list(states) if set(variables) - {*states} else [])
        cells, counts = pl.collect_all(
            [
                values.filter(wanted).group_by(key, "concept").agg(pl.col("value").mean()),
                values.filter(wanted, is_measured).group_by(key).agg(steps=span),
            ]
        )
        means, steps = np.full((len(keys), len(variables)), np.nan), np.zeros(len(keys), int)
        variable = cells["concept"].cast(pl.Enum(variables)).to_physical().to_numpy()
        # Rounding takes away what the order of the sums has changed.
        means[keys.searchsorted(cells[key].to_numpy()), variable] = cells["value"].round_sig_figs(9)
        steps[keys.searchsorted(counts[key].to_numpy())] = counts["steps"]
        return cls(means, steps, record)

    def weight(self, weights: list[float]) -> np.ndarray:
        """By record, of the inputs that it has."""
        return ~np.isnan(self.means) @ np.array(weights)


def fit_profile(
    build: Build,
    partition: Path,
    values: Path,
    scaling: Path,
    events: Path,
    units: dict[str, str],
    states: list[str],
    width: float | None,
) -> Summary:
    training, fitted = training_examples(partition), read_json(scaling)
    variables = variables_of(fitted)
    rows, source = pl.scan_parquet(values, glob=False), Units.beside(events)
    measured = Measured.of(rows, training, [*variables], states, width)
    key = rows.collect_schema().names()[0]
    training = training.with_columns(pl.col("label").max().over(key))
    people = training[np.unique(measured.record, return_index=True)[1]]
    # A score is there whatever was measured, so it tells nothing of what a patient lacks.
    is_score = np.isin([*variables], [name for name in states if name not in source.recorded])
    weights = _weights(
        np.where(is_score & ~is_score.all(), np.nan, measured.means), is_case(people).to_numpy()
    )
    inputs = {}
    for name, means, weight in zip(variables, measured.means.T, weights, strict=True):
        share = least_share(int(np.isfinite(means).sum()), people.height)
        coverage = share and math.floor(100 * share) / 100
        unit = units.get(name, source.stated.get(name))
        inputs[name] = Input(unit, coverage, _usual(variables[name], means), weight)
    cases, size = int(people["label"].sum()), people.height
    share_of_cases = float(np.average(people["label"].fill_null(0), weights=people["weight"]))
    profile = Profile(
        _population(pl.read_parquet(partition, glob=False), people["age"], fitted["static"]["age"]),
        inputs,
        people=size // 10 * 10 if size >= FEWEST else None,
        outcome_share=round(share_of_cases, 2) if min(cases, size - cases) >= FEWEST else None,
        least_weight=round(np.quantile(measured.weight(weights), _SPARSEST) / 2, 3),
        fewest_steps=int(np.quantile(measured.steps, _SPARSEST) / 2) if width else 0,
        states=tuple(name for name in states if name in variables),
        recorded=tuple(source.recorded),
    )
    build.out.write_text(json.dumps(profile, indent=1, default=vars))
    keys = ", ".join(name for name, found in inputs.items() if found.is_key)
    return Summary({"for": profile.population.in_words, "key inputs": keys or "none"})


def _weights(means: np.ndarray, cases: np.ndarray) -> list[float]:
    """Coverage, times the square of how well the input alone ranks a label of yes or no."""
    strengths = []
    for column in means.T:
        is_measured = ~np.isnan(column)
        auroc, _ = auroc_with_lower_bound(column[is_measured], cases[is_measured])
        strengths.append(is_measured.mean() * ((2 * auroc - 1) ** 2 + _LEAST_STRENGTH))
    return [round(float(strength / (sum(strengths) or 1)), 4) for strength in strengths]


def _usual(fitted: dict[str, float], means: np.ndarray) -> Usual | None:
    if len(means := np.sort(means[np.isfinite(means)])) < FEWEST:
        return None
    figures = (fitted["low"], np.median(means), fitted["high"], means.std())
    return Usual(*(float(f"{figure:.3g}") for figure in figures))


def _population(
    cohort: pl.DataFrame, training_ages: pl.Series, fitted: dict[str, float]
) -> Population:
    """It takes in everyone whom the study did."""
    ages, sexes = cohort["age"].drop_nulls().to_numpy(), cohort["sex"].drop_nulls()
    is_large = cohort["subject_id"].n_unique() >= _FEWEST_TO_RULE_OUT
    return Population.of_ages(
        _usual(fitted, training_ages.to_numpy()),
        [ages.min(), ages.max()] if len(ages) else [],
        needs_age=is_large and len(ages) == cohort.height,
        sex=sexes[0] if is_large and sexes.n_unique() == 1 else None,
    )

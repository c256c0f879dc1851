"""Bedside scores, calibrated and measured as models are, on the patients who have them."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from icuflow.errors import UserError
from icuflow.models.calibration import Calibration
from icuflow.outcomes.binary.metrics import classification_metrics, gain_of, label_and_weight
from icuflow.outcomes.binary.scoring import BESIDE_PREDICTIONS, with_risks
from icuflow.pipeline import database, schemas
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.results import beside, headlines, with_people
from icuflow.pipeline.examples import empty_table
from icuflow.pipeline.step_settings import Query
from icuflow.store.step import Build, Summary

Score = Callable[[str], pl.DataFrame]
"""From a source to those of its examples that have the score, each with its `value`."""

HOUR = "hour"
"""Names the baseline that knows only the hour since admission."""
_LEAST_RISK = 1e-4
_HOUR_BANDS = 12


def score_comparators(
    build: Build,
    partitions: dict[str, Path],
    events: dict[str, Path],
    demographics: dict[str, Path],
    source: str,
    comparators: dict[str, str],
    risks: list[str],
    are_named: bool,
    is_hourly: bool,
    id_columns: list[str],
) -> Summary:
    """Unless they are named, only the best on the validation patients. `comparators` has each
    one's concept, and `risks` those of the concepts that are probabilities."""

    def examples(place: str) -> pl.DataFrame:
        columns = pl.scan_parquet(partitions[place], glob=False)
        return columns.select("split", "example_id", *id_columns, BESIDE_PREDICTIONS).collect()

    def values(concept: str, place: str) -> pl.DataFrame:
        with database.connect(
            build, {"examples": partitions[place], "events": events[place]}
        ) as db:
            query = Query(name="evaluation/latest", parameters={"concept": concept}, tables={})
            found = database.rows_of(db, query)
        if concept in risks:
            risk = found["value"].clip(_LEAST_RISK, 1 - _LEAST_RISK).to_numpy()
            found = found.with_columns(value=logit(risk))
        return examples(place).join(found, on="example_id", maintain_order="left")

    scores: dict[str, Score] = {name: partial(values, x) for name, x in comparators.items()}
    scores = {name: scores[name] for name in _chosen(scores, source, are_named)}
    if is_hourly and _can_rank((by_hour := _hour_baseline(examples, source))(source), "train"):
        scores[HOUR] = by_hour
    predictions, metrics = [], []
    for name, score in scores.items():
        scored = _calibrated(score(source))
        for place in sorted(partitions):
            if (rows := score(place).filter(pl.col("split") != "train")).is_empty():
                continue
            described = with_people(scored(rows).lazy(), partitions[place], demographics.get(place))
            predictions.append(labelled(described.collect(), model=name, source=place))
            for split in ["validation", "test"] if place == source else ["external"]:
                found = classification_metrics(predictions[-1].filter(split=split))
                metrics.append(labelled(found, model=name, source=place, split=split))
    if not predictions:
        empty_table(schemas.PREDICTIONS).write_parquet(build.out)
        return Summary({"comparators": "none is known by the prediction time"})
    pl.concat(predictions, how="vertical_relaxed").write_parquet(build.out)
    pl.concat(metrics).write_parquet(beside(build.out, "metrics"))
    return Summary(tables={"metrics": headlines(pl.concat(metrics))})


def _chosen(scores: dict[str, Score], source: str, are_named: bool) -> list[str]:
    aurocs = {}
    for name, score in scores.items():
        if _can_rank(rows := score(source), "train"):
            held_out, aurocs[name] = rows.filter(split="validation"), 0.5
            if _can_rank(rows, "validation"):
                label, weight = label_and_weight(held_out)
                aurocs[name] = roc_auc_score(label, held_out["value"], sample_weight=weight)
        elif are_named:
            raise UserError(
                f"models: too few training patients have {name} by the prediction time. It needs "
                "all of its parts, and may be known only from hour 24 or 32."
            )
    return [*aurocs] if are_named else sorted(aurocs, key=lambda name: -aurocs[name])[:1]


def _can_rank(rows: pl.DataFrame, split: str) -> bool:
    rows = rows.filter(split=split)
    return rows["label"].n_unique() == 2 and rows["value"].n_unique() > 1


def _hour_baseline(examples: Callable[[str], pl.DataFrame], source: str) -> Score:
    """The training examples' log-odds in each of a few bands of hours, with a line between them."""
    train = examples(source).filter(split="train")
    hours, (label, weight) = train["hour"].to_numpy(), label_and_weight(train)
    bounds = np.geomspace(hours.min(), hours.max() + 1, _HOUR_BANDS + 1)[1:]
    _, band = np.unique(bounds.searchsorted(hours, "right"), return_inverse=True)
    sizes, cases, middles = (np.bincount(band, weight * x) for x in (1, label, hours))
    log_odds = logit((cases + 0.5) / (sizes + 1))

    def score(place: str) -> pl.DataFrame:
        rows = examples(place)
        return rows.with_columns(value=np.interp(rows["hour"], middles / sizes, log_odds))

    return score


def _calibrated(rows: pl.DataFrame) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """A line through the training patients' points stands for a model's raw output."""
    train = rows.filter(split="train")
    seen = rows.filter(pl.col("split").is_in(["train", "validation"]))
    centre, spread = train["value"].to_numpy().mean(), train["value"].to_numpy().std()
    line = Calibration.fit((train["value"].to_numpy() - centre) / spread, *label_and_weight(train))

    def logits(part: pl.DataFrame) -> np.ndarray:
        return line.log_odds((part["value"].to_numpy() - centre) / spread)

    calibration = asdict(Calibration.fit(logits(seen), *label_and_weight(seen), gain_of(seen)))
    no_seeds = {"seeds": pl.lit(None, pl.List(pl.Int64)), "by_seed": pl.lit(None, pl.List(float))}
    return lambda part: with_risks(
        calibration, part.drop("value").with_columns(logit=logits(part), **no_seeds)
    )

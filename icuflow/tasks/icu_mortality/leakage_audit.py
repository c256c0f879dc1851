"""What a cohort gives away if its stays may end within the window.

The same small model is cross-validated on stays that last through the window, and on all first
stays, which is the cohort of the Chain-of-Influence paper. No other model depends on this.
"""

from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedKFold

from icuflow.outcomes.binary.metrics import ranking_measure
from icuflow.pipeline import database
from icuflow.pipeline.evaluation import bootstrap
from icuflow.pipeline.examples import with_exclusion
from icuflow.pipeline.features.observations import chosen_concepts
from icuflow.pipeline.step_settings import Choice, Gate
from icuflow.store.step import Build, Summary
from icuflow.tasks.icu_mortality.examples import candidate_stays
from icuflow.tasks.icu_mortality.rules import Criteria, rules_of

_MOST_STAYS = 20_000
_FEWEST_OF_AN_OUTCOME = 20
_STATISTICS = ["last", "mean", "count", "last_hour"]
_LIGHTGBM = {
    "objective": "binary",
    "num_leaves": 8,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "num_iterations": 80,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def audit_leakage(
    build: Build, tables: dict[str, Path], criteria: Criteria, gate: Gate, choice: Choice
) -> Summary:
    first, staying = (
        with_exclusion(
            candidate_stays(build, tables, criteria | {"min_stay_hours": hours}), rules_of(criteria)
        )
        .filter(pl.col("exclusion").is_null())
        .sort("stay_id")
        for hours in (0, max(criteria["window_hours"], criteria["min_stay_hours"]))
    )
    first = first.sample(min(first.height, _MOST_STAYS), seed=0).sort("stay_id")
    with database.connect(build, tables) as db:
        db.register("examples", first)
        wanted = chosen_concepts(db, choice)
        database.create(db, "observations", "features/observations", concepts=wanted, **gate)
        database.create(db, "record", "tasks/icu_mortality/record")
        record = db.table("record").pl()
    features = record.pivot("concept", index="stay_id", values=_STATISTICS, sort_columns=True)
    measured = record.remove(pl.col("concept").is_in(gate["states"]))
    length = measured.group_by("stay_id").agg(record_hours=pl.col("last_hour").max())
    stays = first.select("stay_id", "label", "age")
    for columns in (features, length):
        stays = stays.join(columns, on="stay_id", how="left", maintain_order="left")

    ours = stays.filter(pl.col("stay_id").is_in(staying["stay_id"].implode()))
    aurocs = _aurocs(ours)
    results = {
        "stays that last": aurocs,
        "all first stays": aurocs if ours.height == stays.height else _aurocs(stays),
    }
    table = pl.concat(bootstrap.labelled(rows, cohort=name) for name, rows in results.items())
    table.write_parquet(build.out)
    return Summary(tables={"AUROC by cohort and inputs": table.drop("stays").to_dicts()})


def _aurocs(stays: pl.DataFrame) -> pl.DataFrame:
    label = stays["label"].to_numpy()
    inputs = {"record length": stays.select("record_hours"), "all inputs": stays[:, 2:]}
    table = bootstrap.not_estimated(
        tuple(inputs), f"under {_FEWEST_OF_AN_OUTCOME} stays with one of the outcomes"
    )
    if min(label.sum(), len(label) - label.sum()) >= _FEWEST_OF_AN_OUTCOME:
        values = {}
        for name, columns in inputs.items():
            risk = _cross_validated(columns.to_numpy(), label)
            values[name] = bootstrap.resampled(ranking_measure(label, risk), len(label))["auroc"]
        table = bootstrap.with_intervals(values)
    return table.rename({"metric": "inputs"}).with_columns(stays=pl.lit(len(label), pl.Int64))


def _cross_validated(features: np.ndarray, label: np.ndarray) -> np.ndarray:
    risk = np.empty(len(label))
    for train, held_out in StratifiedKFold(3, shuffle=True, random_state=0).split(label, label):
        booster = lightgbm.train(_LIGHTGBM, lightgbm.Dataset(features[train], label[train]))
        risk[held_out] = booster.predict(features[held_out])
    return risk

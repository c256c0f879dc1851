"""Divides people between training, validation and test."""

from typing import TypedDict

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.store.step import Check

FOLDS = 5
"""The validation patients are fold 0, and the training patients are dealt into the others."""


class Split(TypedDict):
    seed: int | None
    """With none, everyone is external."""
    validation: float
    test: float
    test_groups: list[str]


def assign_splits(db: database.Connection, people: pl.DataFrame, split: Split) -> pl.DataFrame:
    """From `subject_id`, `group` and `stratum` to `split` and `fold`."""
    seed, test_groups = split["seed"], split["test_groups"]
    groups = people["group"].drop_nulls().unique().sort().to_list()
    if unknown := [group for group in test_groups if group not in groups]:
        raise UserError(f"test_groups: the cohort has no group {unknown[0]!r}. It has {groups}.")
    is_held_out = (
        pl.col("group").is_in(pl.Series(test_groups, dtype=pl.String).implode()).fill_null(False)
    )
    db.register("people", people.with_columns(is_held_out=is_held_out))
    database.create(
        db,
        "splits",
        "cohorts/split",
        seed=seed or 0,
        train=round(1 - split["validation"] - split["test"], 9),
        validation=split["validation"],
        folds=FOLDS,
        has_test_groups=bool(test_groups),
        is_external=seed is None,
    )
    splits = db.table("splits").pl()
    if seed is not None and "train" not in splits["split"]:
        raise UserError("test_groups: covers the whole cohort, and leaves nobody to train on.")
    return splits


def check_splits(cohort: pl.DataFrame) -> Check:
    shared = cohort.select("subject_id", "split").n_unique() - cohort["subject_id"].n_unique()
    return Check("splits_are_disjoint", shared == 0, f"{shared} people cross splits", is_hard=True)

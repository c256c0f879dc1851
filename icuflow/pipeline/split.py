"""Divides people between training, validation and test."""

from typing import TypedDict

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.store.step import Check

FOLDS = 5
"""The validation patients are fold 0, and the training patients are dealt into the others."""
OWN_SPLITS = "the dataset's own"
_MEDS_SPLITS = {"tuning": "validation", "held_out": "test"}


class Split(TypedDict):
    seed: int | None
    """With none, everyone is external."""
    validation: float
    test: float
    test_groups: list[str]
    takes_own: bool
    """Whether groups named like the splits of MEDS are those splits."""


def takes_own_splits(people: pl.DataFrame, split: Split) -> bool:
    groups = people["group"].unique()
    return split["takes_own"] and "held_out" in groups and len(groups) > 1


def assign_splits(db: database.Connection, people: pl.DataFrame, split: Split) -> pl.DataFrame:
    """From `subject_id`, `group` and `stratum` to `split` and `fold`."""
    seed, test_groups = split["seed"], split["test_groups"]
    groups = people["group"].drop_nulls().unique().sort().to_list()
    if unknown := [group for group in test_groups if group not in groups]:
        raise UserError(f"test_groups: the cohort has no group {unknown[0]!r}. It has {groups}.")
    given = dict.fromkeys(test_groups, "test")
    if takes_own_splits(people, split):
        given = {group: name for group, name in _MEDS_SPLITS.items() if group in groups}
    train = round(1 - split["validation"] - split["test"], 9)
    drawn = {"train": train, "validation": split["validation"], "test": split["test"]}
    given_split = pl.col("group").replace_strict(given, default=None, return_dtype=pl.String)
    db.register("people", people.with_columns(given=given_split))
    database.create(
        db,
        "splits",
        "cohorts/split",
        seed=seed or 0,
        train=train,
        validation=split["validation"],
        folds=FOLDS,
        span=sum(x for name, x in drawn.items() if name not in given.values()) if given else 1,
        is_external=seed is None,
    )
    splits = db.table("splits").pl()
    if seed is not None and "train" not in splits["split"]:
        raise UserError("test_groups: covers the whole cohort, and leaves nobody to train on.")
    return splits


def check_splits(cohort: pl.DataFrame) -> Check:
    shared = cohort.select("subject_id", "split").n_unique() - cohort["subject_id"].n_unique()
    return Check("splits_are_disjoint", shared == 0, f"{shared} people cross splits", is_hard=True)

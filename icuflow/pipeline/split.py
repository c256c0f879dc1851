"""Divides people between training, validation and test."""

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.store.step import Check


def assign_splits(
    db: database.Connection,
    people: pl.DataFrame,
    shares: tuple[float, float],
    test_groups: list[str],
    seed: int | None,
) -> pl.DataFrame:
    """From `subject_id`, `group` and `stratum` to `split`. With no seed, all are external."""
    groups = people["group"].drop_nulls().unique().sort().to_list()
    if unknown := [group for group in test_groups if group not in groups]:
        raise UserError(f"test_groups: the cohort has no group {unknown[0]!r}. It has {groups}.")
    is_held_out = pl.col("group").is_in(test_groups).fill_null(False)
    db.register("people", people.with_columns(is_held_out=is_held_out))
    database.create(
        db,
        "splits",
        "cohorts/split",
        seed=seed or 0,
        train=shares[0],
        validation=shares[1],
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

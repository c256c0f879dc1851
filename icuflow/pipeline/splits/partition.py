"""Divides a source's people between training, validation and test."""

from collections import Counter
from pathlib import Path

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.evaluation.people import split_names
from icuflow.pipeline.small_cells import FEWEST, shown
from icuflow.pipeline.step_settings import Split
from icuflow.store.step import Build, Check, Rows, Summary

FOLDS = 5
"""The validation patients are fold 0, and the training patients are dealt into the others."""
OWN_SPLITS = "the dataset's own"
_MEDS_SPLITS = {"tuning": "validation", "held_out": "test"}


def build_partition(build: Build, examples: Path, split: Split | None) -> Summary:
    """Writes the examples with their split and fold, and each person's first as `cohort.parquet`.

    With no `split`, everyone is external.
    """
    rows = pl.read_parquet(examples, glob=False)
    people = rows.select("subject_id", "group", "stratum").unique("subject_id", keep="first")
    splits = people.select("subject_id", split=pl.lit("external"), fold=pl.lit(-1, pl.Int8))
    given = _given_splits(people, split) if split else {}
    if split:
        splits = _draw(build, people, split, given)
    rows = rows.join(splits, on="subject_id", maintain_order="left")
    rows.write_parquet(build.out)
    cohort = rows.unique("subject_id", keep="first", maintain_order=True)
    cohort.write_parquet(build.out.with_stem("cohort"))

    shared = rows.select("subject_id", "split").n_unique() - people.height
    return Summary(
        {"split": OWN_SPLITS} if split and given and not split["test_groups"] else {},
        {"splits": _sizes(rows.group_by("subject_id", "split").agg(pl.col("label").max()))},
        [Check("splits_are_disjoint", shared == 0, f"{shared} people cross splits", is_hard=True)],
    )


def _sizes(people: pl.DataFrame) -> Rows:
    names = split_names(Counter(people["split"]))
    sizes = people.group_by(pl.col("split").replace(names)).agg(pl.len(), pl.col("label").sum())
    return [
        {"split": split, "people": shown(size)}
        | {"with the outcome": f"{cases:,}" if min(cases, size - cases) >= FEWEST else ""}
        for split, size, cases in sizes.sort("split").rows()
    ]


def training_examples(partition: Path) -> pl.DataFrame:
    return pl.read_parquet(partition, glob=False).filter(split="train")


def is_case(examples: pl.DataFrame) -> pl.Series:
    """Whether each has the outcome or, for a number, is above the median."""
    if "number" in examples:
        return examples["number"] > examples["number"].median()
    return examples["label"].eq_missing(1)


def _given_splits(people: pl.DataFrame, split: Split) -> dict[str, str]:
    """By group, for the groups whose people are not drawn."""
    groups = people["group"].drop_nulls().unique().sort().to_list()
    if unknown := [group for group in split["test_groups"] if group not in groups]:
        raise UserError(f"test_groups: the cohort has no group {unknown[0]!r}. It has {groups}.")
    if split["takes_own"] and "held_out" in groups and people["group"].n_unique() > 1:
        return {group: name for group, name in _MEDS_SPLITS.items() if group in groups}
    return dict.fromkeys(split["test_groups"], "test")


def _draw(build: Build, people: pl.DataFrame, split: Split, given: dict[str, str]) -> pl.DataFrame:
    train = round(1 - split["validation"] - split["test"], 9)
    shares = {"train": train, "validation": split["validation"], "test": split["test"]}
    span = sum(x for name, x in shares.items() if name not in given.values()) if given else 1
    given_split = pl.col("group").replace_strict(given, default=None, return_dtype=pl.String)
    with database.connect(build, {}) as db:
        db.register("people", people.with_columns(given=given_split))
        sizes = {"train": train, "validation": split["validation"], "span": span}
        database.create(db, "splits", "splits/partition", seed=split["seed"], folds=FOLDS, **sizes)
        splits = db.table("splits").pl()
    if "train" not in splits["split"]:
        raise UserError("test_groups: covers the whole cohort, and leaves nobody to train on.")
    return splits

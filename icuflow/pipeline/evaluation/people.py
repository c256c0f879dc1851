"""Who was predicted for, as subgroups and table one describe them."""

from collections import Counter
from pathlib import Path

import polars as pl

from icuflow.pipeline.small_cells import FEWEST, merged

SUBGROUPS = ("sex", "age_band", "ethnicity", "insurance")
ATTRIBUTES = ("outcome", *SUBGROUPS, "unit_type")
MOST_MERGED_LEVELS = 12
"""An attribute with more is left out of table one, and its small subgroups are pooled."""

_SPLITS = ("test", "validation", "train", "external")
_AGE_BANDS = {18: "0-17", 45: "18-44", 65: "45-64", 80: "65-79", 1000: "80+"}


def described(partition: Path, demographics: Path | None) -> pl.DataFrame:
    """The examples, with `SUBGROUPS` as last recorded by their prediction time."""
    band = pl.coalesce(
        pl.when(pl.col("age") < end).then(pl.lit(n)) for end, n in _AGE_BANDS.items()
    )
    rows = pl.read_parquet(partition, glob=False).with_columns(age_band=band)
    if demographics is None:
        unknown = pl.lit(None, pl.String)
        return rows.with_columns(ethnicity=unknown, insurance=unknown)
    recorded = pl.read_parquet(demographics, glob=False).drop_nulls("since")
    return rows.sort("predicted_at", maintain_order=True).join_asof(
        recorded.sort("since", maintain_order=True),
        left_on="predicted_at",
        right_on="since",
        by="subject_id",
        check_sortedness=False,
    )


def split_names(sizes: dict[str, int]) -> dict[str, str]:
    """By split, the name that it is shown under. A small one shares it with the next."""
    runs = merged(
        filter(sizes.get, _SPLITS), lambda run: sum(map(sizes.__getitem__, run)) >= FEWEST
    )
    return {split: " or ".join(reversed(run)) for run in runs for split in run}


def in_order(levels: pl.Series) -> list[str]:
    return sorted(levels.drop_nulls().unique(), key=lambda level: (level == "unknown", level))


def first_examples(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort("predicted_at", maintain_order=True).unique("subject_id", keep="first")


def as_shown(rows: pl.DataFrame) -> pl.DataFrame:
    """From `described` examples. It adds `shown_split`, and merges each attribute's small levels.

    An attribute is empty in a split that is too small to divide by it.
    """
    names = split_names(Counter(first_examples(rows)["split"]))
    outcome = (
        pl.col("label")
        .max()
        .over("subject_id")
        .replace_strict({0: "no", 1: "yes"}, return_dtype=pl.String)
    )
    rows = rows.with_columns(outcome=outcome, shown_split=pl.col("split").replace(names))
    rows = rows.with_columns(pl.col(*ATTRIBUTES).fill_null("unknown"))
    people = first_examples(rows)
    return rows.with_columns(
        _merged_levels(in_order(rows[name]), people, name) for name in ATTRIBUTES
    )


def _merged_levels(levels: list[str], people: pl.DataFrame, attribute: str) -> pl.Expr:
    if len(levels) > MOST_MERGED_LEVELS:
        return pl.col(attribute)
    counts = Counter(people["shown_split", attribute].rows())

    def runs_in(splits: list[str]) -> list[list[str]]:
        return merged(
            levels, lambda run: all(sum(counts[s, x] for x in run) >= FEWEST for s in splits)
        )

    splits: list[str] = []
    for split in sorted(set(people["shown_split"]), key=lambda name: ("train" not in name, name)):
        splits += [split] * (len(runs_in([*splits, split])) > 1)
    names = {level: " or ".join(run) for run in runs_in(splits) for level in run}
    level = pl.col(attribute).replace(names)
    return pl.when(pl.col("shown_split").is_in(splits)).then(level).alias(attribute)

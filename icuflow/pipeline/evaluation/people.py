"""Who was predicted for, as subgroups and table one describe them."""

from pathlib import Path

import polars as pl

FEWEST_SHOWN = 11
"""A figure about fewer people is suppressed."""
SUBGROUPS = ("sex", "age_band", "ethnicity", "insurance")

_AGE_BANDS = {18: "under 18", 45: "18-44", 65: "45-64", 80: "65-79", 1000: "80+"}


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

"""The tables of people and stays that an export of ours carries beside its MEDS data."""

from pathlib import Path

import polars as pl

from icuflow.store.step import Build, Summary


def read_table(build: Build, file: list[Path]) -> Summary:
    table = pl.read_parquet(file[0], glob=False)
    # Format 1 had no time of death, and wrote an unknown end of a stay as the year 9999.
    if build.out.stem == "patients" and "died_at" not in table:
        table = table.with_columns(died_at=pl.lit(None, pl.Datetime("us")))
    if build.out.stem == "stays":
        table = table.with_columns(pl.when(pl.col("outtime").dt.year() < 9999).then("outtime"))
    table.write_parquet(build.out)
    return Summary()

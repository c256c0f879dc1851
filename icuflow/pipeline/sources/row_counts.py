"""Compares a source's row counts with the published ones, which shows a partial download."""

from pathlib import Path

import polars as pl

from icuflow.store.manifest import read_manifest
from icuflow.store.step import Build, Check, Summary

_REMEDY = "Unless you changed the file on purpose, it may be cut off. Download it again."


def compare_row_counts(
    build: Build,
    raw: dict[str, list[Path]],
    staged: dict[str, Path],
    published: dict[str, dict[str, int]],
    version_table: str,
) -> Summary:
    """Staging has counted the rows. `raw` is an input because rows that it drops count too."""
    present = [table for table in raw if raw[table]]
    counts = {x: int(read_manifest(staged[x]).summary.facts["raw rows"]) for x in present}
    releases = published[version_table]
    release = next((name for name in releases if releases[name] == counts[version_table]), "")
    table = pl.DataFrame(
        [(name, rows, published[name].get(release)) for name, rows in sorted(counts.items())],
        schema={"table": pl.String, "rows": pl.Int64, "published_rows": pl.Int64},
        orient="row",
    )
    table.write_parquet(build.out)
    differing = [
        f"{name} has {rows:,} rows, not {expected:,}"
        for name, rows, expected in table.filter(pl.col("rows") != pl.col("published_rows")).rows()
    ]
    if release:
        detail = f"release {release}: {'; '.join(differing) or 'every table matches'}"
    else:
        detail = "not a release with published counts, so nothing was compared"
    return Summary(
        {"release": release or "not recognised"},
        {"row counts": table.to_dicts()},
        [Check("rows_match_release", not differing, detail, remedy=_REMEDY)],
    )

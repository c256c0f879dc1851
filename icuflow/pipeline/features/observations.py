"""Each stay's measurements as known at the prediction time, and statistics of each series."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from icuflow import sql
from icuflow.pipeline import database
from icuflow.pipeline.store.step import Build, Check, Summary


def build_observations(build: Build, events: Path, cohort: Path, concepts: list[str]) -> Summary:
    with database.connect(build, {"events": events, "cohort": cohort}) as db:
        db.execute(sql.text("macros"))
        database.create(db, "observations", "features/observations", concepts=concepts)
        database.write(db.table("observations"), build.out)
        [(stays,)] = db.table("cohort").count("*").fetchall()
        seen = dict(
            db.table("observations").aggregate("concept, count(DISTINCT stay_id)").fetchall()
        )
    coverage = pl.DataFrame(
        {"concept": concepts, "share_of_stays": [seen.get(name, 0) / stays for name in concepts]}
    )
    coverage.write_parquet(build.out.with_name("coverage.parquet"))
    absent = ", ".join(name for name in concepts if name not in seen)
    check = Check("concepts_are_observed", not absent, f"in no stay's window: {absent or 'none'}")
    return Summary(tables={"coverage": coverage.to_dicts()}, checks=[check])


@dataclass(frozen=True)
class Series:
    """All measurements end to end. One series is one variable in one stay, in time order."""

    stay: np.ndarray
    """For each series, its row in the cohort."""
    variable: np.ndarray
    starts: np.ndarray
    hours: np.ndarray
    values: np.ndarray

    @classmethod
    def read(cls, observations: Path, stay_ids: pl.Series, variables: list[str]) -> "Series":
        position = {name: index for index, name in enumerate(variables)}
        rows = (
            pl.scan_parquet(observations, glob=False)
            .filter(pl.col("concept").is_in(variables), pl.col("stay_id").is_in(stay_ids.implode()))
            .select(
                "stay_id",
                pl.col("concept").replace_strict(position, return_dtype=pl.Int16),
                "hours",
                "value",
            )
            .collect()
        )
        stay = np.searchsorted(stay_ids.to_numpy(), rows["stay_id"].to_numpy())
        key = stay * len(variables) + rows["concept"].to_numpy()
        order = np.argsort(key, kind="stable")  # the file is in time order within each series
        key = key[order]
        starts = np.flatnonzero(np.diff(key, prepend=-1))
        stay, variable = np.divmod(key[starts], len(variables))
        hours, values = rows["hours"].to_numpy()[order], rows["value"].to_numpy()[order]
        return cls(stay, variable, starts, hours, values)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.values))

    @property
    def ends(self) -> np.ndarray:
        """The index of each series' last measurement."""
        return self.starts + self.counts - 1

    def each(self, per_series: np.ndarray) -> np.ndarray:
        return np.repeat(per_series, self.counts)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)

    def statistics(self, values: np.ndarray) -> dict[str, np.ndarray]:
        mean = self.total(values) / self.counts
        return {
            "last": values[self.ends],
            "mean": mean,
            "std": np.sqrt(self.total((values - self.each(mean)) ** 2) / self.counts),
            "min": np.minimum.reduceat(values, self.starts),
            "max": np.maximum.reduceat(values, self.starts),
            "count": self.counts,
        }

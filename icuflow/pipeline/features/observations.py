"""Each stay's measurements as known at the prediction time."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.small_cells import least_share, shown
from icuflow.pipeline.step_settings import Choice, Gate
from icuflow.store.step import Build, Check, Summary

_MOST_PER_STAY = 1_000_000


def chosen_concepts(db: database.Connection, choice: Choice) -> list[str]:
    found = []
    if choice["concepts"] is None or choice["named"]:
        found = [name for (name,) in db.table("events").select("concept").distinct().fetchall()]
    for setting, names in choice["named"].items():
        require_known(setting, names, {*found, *choice["defined"]})
    return sorted(set(choice["concepts"] or found) - set(choice["excluded"]))


def check_observed(absent: str, where: str) -> Check:
    detail = f"{where}: {absent}" if absent else "every concept is observed"
    remedy = "A model can learn nothing from these. To leave them out, see exclude_concepts."
    return Check("concepts_are_observed", not absent, detail, remedy=remedy)


def register_aggregates(
    db: database.Connection, aggregates: dict[str, str], states: Iterable[str] = ()
) -> None:
    aggregates = aggregates | dict.fromkeys(states, "last")
    schema = {"concept": pl.String, "aggregate": pl.String}
    db.register(
        "aggregates", pl.DataFrame(list(aggregates.items()), schema, orient="row").to_arrow()
    )


def build_observations(
    build: Build, tables: dict[str, Path], gate: Gate, choice: Choice, key: str
) -> Summary:
    """`tables` has the `events`, the `stays` and the `examples`."""
    with database.connect(build, tables) as db:
        concepts = chosen_concepts(db, choice)
        names = {"example_id": key}
        database.export(db, build.out, "features/observations", names, concepts=concepts, **gate)
        summary = publish_observations(build, db, concepts)
        database.create(
            db, "left_out", "features/left_out", look_back_hours=gate["look_back_hours"]
        )
        left_out = db.table("left_out").pl().filter(pl.col("concept").is_in(concepts))
        left_out = left_out.remove(pl.col("concept").is_in(gate["states"]))
    left_out.sort("concept").write_parquet(build.out.with_stem("left_out"))
    counts = pl.exclude("concept").map_elements(shown, pl.String)
    left_out = left_out.with_columns(counts).sort("concept")
    summary.tables["values near the window that are no inputs"] = left_out.to_dicts()
    return summary


def publish_observations(build: Build, db: database.Connection, concepts: list[str]) -> Summary:
    """The file's columns: the example's id, `concept`, the time elapsed in steps, and `value`."""
    [(size,)] = db.table("examples").count("*").fetchall()
    observations = database.read(db, build.out)
    counts = observations.aggregate("count(*) AS n", observations.columns[0])
    if (most := counts.max("n").fetchall()[0][0] or 0) > _MOST_PER_STAY:
        raise UserError(
            f"One stay has {most:,} values in its window, over the limit of {_MOST_PER_STAY:,}. "
            "Average waveforms over minutes first."
        )
    counting = f"concept, count(DISTINCT {observations.columns[0]})"
    seen = dict(observations.aggregate(counting).fetchall())
    rows = [(name, seen.get(name, 0) / max(size, 1)) for name in concepts]
    coverage = pl.DataFrame(
        rows, {"concept": pl.String, "share_of_cohort": pl.Float64}, orient="row"
    )
    coverage.write_parquet(build.out.with_name("coverage.parquet"))
    absent = ", ".join(name for name in concepts if name not in seen)
    check = check_observed(absent, "in nobody's window")
    shares = [{"concept": x, "at least": least_share(seen.get(x, 0), size)} for x in concepts]
    return Summary(tables={"coverage": shares}, checks=[check])


def concepts_in(observations: Path) -> list[str]:
    coverage = pl.read_parquet(observations.with_name("coverage.parquet"), glob=False)
    return coverage["concept"].to_list()

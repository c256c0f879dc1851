"""What was known in each of a person's visits. From here on, visits are treated like hours."""

from pathlib import Path

from icuflow.pipeline import database
from icuflow.pipeline.features.observations import publish_observations
from icuflow.store.step import Build, Summary


def build_visit_observations(
    build: Build, tables: dict[str, Path], visits: int, days_per_visit: int, flags: list[str]
) -> Summary:
    with database.connect(build, tables) as db:
        database.export(
            db,
            build.out,
            "tasks/kidney_failure/observations",
            visits=visits,
            days_per_visit=days_per_visit,
            flags=flags,
        )
        measured = [name for (name,) in db.table("daily").select("concept").distinct().fetchall()]
        return publish_observations(build, db, sorted({*measured, *flags}))

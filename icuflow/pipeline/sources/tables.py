"""The common tables that are one query each: all but `events`."""

from pathlib import Path

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.store.step import Build, Check, Summary


def build_table(build: Build, tables: dict[str, Path], query: str, key: str | None) -> Summary:
    with database.connect(build, tables) as db:
        database.export(db, build.out, query)
        if key is None:
            return Summary()
        written = database.read(db, build.out)
        if key == "subject_id" and not written.limit(1).fetchall():
            raise UserError("The source has no patients: its table of them has no rows.")
        [(faults,)] = written.aggregate(f"count(*) - count(DISTINCT {key})").fetchall()
    origin = ", ".join(name.removeprefix("raw_") for name in tables if name.startswith("raw_"))
    detail = f"{faults:,} rows from {origin} have an empty or repeated {key}"
    return Summary(checks=[Check("key_is_unique", faults == 0, detail, is_hard=True)])

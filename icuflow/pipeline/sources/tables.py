"""The common tables that are one query each: all but `events`."""

from pathlib import Path

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.store.step import Build, Summary


def build_table(build: Build, tables: dict[str, Path], query: str, if_empty: str | None) -> Summary:
    with database.connect(build, tables) as db:
        database.export(db, build.out, query)
        if if_empty and not database.read(db, build.out).limit(1).fetchall():
            raise UserError(if_empty)
    return Summary()

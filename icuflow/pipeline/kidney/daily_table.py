"""`daily.parquet`: one value per person, day and concept, in clinical units."""

from pathlib import Path

from icuflow.pipeline import database
from icuflow.pipeline.features.observations import chosen_concepts, register_aggregates
from icuflow.pipeline.store.step import Build, Check, Summary

_MOST_DAYS_LATE = 2
_AT_RISK = "SELECT DISTINCT subject_id FROM conditions WHERE role IN ('risk', 'failure')"


def build_daily_table(
    build: Build,
    tables: dict[str, Path],
    concepts: list[str] | None,
    excluded: list[str],
    aggregates: dict[str, str],
    other_aggregate: str,
    needs_diagnosis: bool,
) -> Summary:
    with database.connect(build, tables) as db:
        concepts = chosen_concepts(db, concepts, excluded)
        register_aggregates(db, aggregates)
        candidates = _AT_RISK if needs_diagnosis else "SELECT subject_id FROM patients"
        db.execute(f"CREATE TABLE candidates AS {candidates}")
        database.export(
            db,
            build.out,
            "kidney/daily",
            concepts=concepts,
            other_aggregate=other_aggregate,
            most_days_late=_MOST_DAYS_LATE,
        )
        is_late = f"known_at::DATE - time::DATE > {_MOST_DAYS_LATE}"
        [(late,)] = db.table("events").filter(is_late).count("*").fetchall()
        daily = database.read(db, build.out)
        days = dict(daily.aggregate("concept, count(*)").fetchall())
        [(people,)] = db.table("patients").count("*").fetchall()
        [(kept,)] = daily.aggregate("count(DISTINCT subject_id)").fetchall()
    absent = ", ".join(name for name in concepts if name not in days)
    return Summary(
        {
            "people": kept,
            "people never at risk or never measured": people - kept,
            "values filed too late to be inputs": late,
        },
        {"coverage": [{"concept": name, "days": days.get(name, 0)} for name in concepts]},
        [Check("concepts_are_observed", not absent, f"on nobody's days: {absent or 'none'}")],
    )

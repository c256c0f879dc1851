"""Scores from diagnoses, such as Charlson's."""

from typing import Any

import polars as pl

from icuflow.pipeline import database


def create_coded_scores(db: database.Connection, concepts: dict[str, dict[str, Any]]) -> None:
    """The table `coded_scores`, from `diagnoses` and `stays`."""
    codes = db.sql("SELECT DISTINCT system, code FROM diagnoses").pl()
    matches = [
        codes.filter(pl.col("code").str.contains(pattern), system=system).with_columns(
            concept=pl.lit(name), disease=pl.lit(entry["disease"]), points=entry["points"]
        )
        for name, concept in concepts.items()
        for entry in concept["codes"]
        for system, pattern in entry["patterns"].items()
    ]
    hours = [(name, concept.get("first_hours", 0.0)) for name, concept in concepts.items()]
    db.register("matches", pl.concat(matches))
    db.register("scores", pl.DataFrame(hours, ["concept", "hours"], orient="row"))
    database.create(db, "coded_scores", "events/coded_scores")

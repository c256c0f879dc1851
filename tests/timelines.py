"""Reads a concept's rows back in the hours of `handmade.py`."""

import polars as pl

from icuflow.pipeline.concepts.dictionary import built_in
from tests.studies import table


def changes(study, concept, stay_id=None):
    """(hour, hour known, value), by when each became known. By default of the first stay."""
    stays = table(study, "sources/main/stays")
    stay = stays.filter(stay_id=stay_id or stays["stay_id"].min())
    rows = table(study, "sources/main/events").filter(
        pl.col("stay_id").fill_null(stay[0, "stay_id"]) == stay[0, "stay_id"],
        concept=concept,
        subject_id=stay[0, "subject_id"],
    )
    hours = (pl.col("time", "known_at") - stay[0, "intime"]).dt.total_seconds() / 3600
    return rows.sort("known_at", "time").select(hours.round(2), pl.col("value").round(4)).rows()


def measured(rows):
    """Without the treatments, and what formulas made of the rest."""
    ours = [name for name, x in built_in().items() if x.keys() & {"state", "formula", "is_input"}]
    return rows.remove(pl.col("concept").is_in(ours))

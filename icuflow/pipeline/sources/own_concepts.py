"""The concepts of a table or a MEDS dataset: their names, their units, and which have no clock."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.concepts.units import (
    AS_DEFINED,
    Conversion,
    conversion_from,
    conversions,
    doubt_about,
    plain_unit,
)
from icuflow.pipeline.settings import MOST_CONCEPTS, RESERVED_NAMES, require_known
from icuflow.store.step import Check

Concepts = dict[str, dict[str, Any]]
_UNDEFINED = {"valid": {"min": -1e9, "max": 1e9}, "aggregate": "mean"}
_SERIES = """
    SELECT origin, concept, unit, coalesce(bool_or(has_clock), true) AS has_clock
    FROM staged WHERE concept IS NOT NULL GROUP BY ALL"""
# Three digits are enough to judge a unit by, and keep the result small.
_HISTOGRAM = """
    SELECT concept, round(value, 2 - floor(log10(abs(value) + 1e-9))::INTEGER) AS value,
        count(*) AS n
    FROM staged WHERE unit IS NULL AND concept IN (SELECT unnest($concepts)) AND isfinite(value)
    GROUP BY ALL ORDER BY ALL"""
_MOST_UNITS_SHOWN = 5


@dataclass(frozen=True)
class OwnConcepts:
    concepts: Concepts
    derived: dict[str, list[str]]
    check: Check


def define_own_concepts(
    db: database.Connection,
    staged: Path,
    dictionary: Concepts,
    derivable: dict[str, list[str]],
    stated: dict[str, str],
    label_only: list[str],
    source: str,
) -> OwnConcepts:
    """Registers `series`: each concept and unit, with its conversion and if it has a clock."""
    database.read(db, staged).create_view("staged")
    series = db.sql(_SERIES).pl()
    found = set(series["concept"])
    if not 0 < len(found) <= MOST_CONCEPTS:
        raise UserError(f"The events name {len(found):,} concepts, not 1 to {MOST_CONCEPTS:,}.")
    if reserved := found & set(RESERVED_NAMES):
        raise UserError(f"The events have a concept named {reserved.pop()}, which is reserved.")
    require_known(f"{source}.units", stated, {*found, *dictionary})
    require_known(f"{source}.label_only", label_only, found)
    series = series.with_columns(
        pl.col("has_clock").any().over("origin", "concept"),
        meant=pl.coalesce("unit", pl.col("concept").replace_strict(stated, default=None)),
    )
    used = {
        name: _conversions(name, set(rows["meant"].drop_nulls()), dictionary.get(name))
        for (name,), rows in series.group_by("concept")
    }
    found_for = [
        used[name].get(unit, Conversion()) for name, unit in series["concept", "meant"].rows()
    ]
    factors = {key: [float(getattr(x, key)) for x in found_for] for key in ("factor", "zero")}
    db.register("series", series.hstack(pl.DataFrame(factors)))

    labs = [name for name in found if dictionary.get(name, {}).get("kind") == "lab"]
    has_other_units = any(x != Conversion() for name in labs for x in used[name].values())
    unstated = {n: dictionary[n] for n in found - set(stated) if dictionary.get(n, {}).get("usual")}
    check = _check_units(db, unstated, has_other_units, stated, source)
    derived = {name: parts for name, parts in derivable.items() if found >= set(parts)}
    concepts = {name: dictionary.get(name, _UNDEFINED) for name in sorted({*found, *derived})}
    return OwnConcepts(concepts, derived, check)


def _conversions(
    name: str, units: set[str], concept: dict[str, Any] | None
) -> dict[str, Conversion]:
    if concept is None:
        if len(kinds := set(map(plain_unit, units - {AS_DEFINED}))) > 1:
            raise UserError(
                f"{name} comes in {len(kinds)} units. Define it under [concepts.{name}] with its "
                "`unit` and `other_units`. If the column holds no units, add it to ignore_columns."
            )
        return {}
    found = {unit: conversion_from(unit, concept) for unit in sorted(units)}
    if unknown := [unit for unit, conversion in found.items() if conversion is None]:
        shown = ", ".join(map(repr, unknown[:_MOST_UNITS_SHOWN]))
        raise UserError(
            f"{name} is given in {shown}, not in {' or '.join(conversions(concept))}. "
            f'Add the unit under [concepts.{name}], as other_units = {{ "{unknown[0]}" = HOW MANY '
            f"MAKE 1 {concept['unit']} }}. If the column holds no units, add it to ignore_columns."
        )
    return {unit: conversion for unit, conversion in found.items() if conversion}


def _check_units(
    db: database.Connection,
    concepts: Concepts,
    has_other_units: bool,
    stated: dict[str, str],
    source: str,
) -> Check:
    """Values that could be ours stop the run only if another lab shows a foreign unit."""
    histogram = db.sql(_HISTOGRAM, params={"concepts": sorted(concepts)}).pl()
    doubts = {
        name: doubt
        for (name,), rows in histogram.group_by("concept", maintain_order=True)
        if (doubt := doubt_about(concepts[name], rows["value"].to_numpy(), rows["n"].to_numpy()))
    }
    lines = [
        f"{name}: {doubt.share:.0%} of the values are implausible in {concepts[name]['unit']}"
        + (f", and look like {doubt.likely_unit}" if doubt.likely_unit else "")
        if doubt.is_certain
        else f"{name}: the values are unusual in {concepts[name]['unit']}, "
        f"and usual in {doubt.likely_unit}"
        for name, doubt in doubts.items()
    ]
    units = stated | {name: doubt.likely_unit or "UNIT" for name, doubt in doubts.items()}
    line = ", ".join(f'{name} = "{unit}"' for name, unit in units.items())
    remedy = (
        f"If so, put this under [{source}]: units = {{ {line} }}. If the values are in our unit, "
        "state that one. If a concept mixes units, give each row's in a column named `unit`."
    )
    is_hard = any(
        doubt.is_certain or (has_other_units and concepts[name]["kind"] == "lab")
        for name, doubt in doubts.items()
    )
    detail = "; ".join(lines) or "every concept's values fit its unit"
    return Check("units_are_plausible", not doubts, detail, is_hard, remedy)

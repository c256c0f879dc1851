"""The concepts of a table or a MEDS dataset: their names, their units, and which have no clock."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from icuflow.errors import UserError
from icuflow.files import read_json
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
    SELECT origin, concept, unit, coalesce(bool_or(has_clock), true) AS has_clock,
        bool_or(is_span) AS has_stops
    FROM raw_events WHERE concept IS NOT NULL GROUP BY ALL"""
_SERIES_SCHEMA = dict.fromkeys(["origin", "concept", "unit"], pl.String) | {
    "has_clock": pl.Boolean,
    "factor": pl.Float64,
    "zero": pl.Float64,
}
# Three digits are enough to judge a unit by, and keep the result small.
_HISTOGRAM = """
    SELECT concept, round(value, 2 - floor(log10(abs(value) + 1e-9))::INTEGER) AS value,
        count(*) AS n
    FROM raw_events
    WHERE unit IS NULL AND list_contains($concepts::TEXT[], concept) AND isfinite(value)
    GROUP BY ALL ORDER BY ALL"""
_MOST_UNITS_SHOWN = 5


@dataclass(frozen=True)
class Units:
    """`units.json`, beside a source's events."""

    stated: dict[str, str] = field(default_factory=dict)
    """By concept, the unit that all its rows state, or one of several."""
    implausible: dict[str, str] = field(default_factory=dict)
    """By concept, what shows that it is in another unit."""
    found: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    """The concepts in the files that a bundle does not take. They are not among those `found`."""
    recorded: list[str] = field(default_factory=list)
    """In any kind of source, those that are read rather than derived."""

    @classmethod
    def beside(cls, events: Path) -> Units:
        file = events.with_name("units.json")
        return cls(**read_json(file)) if file.exists() else cls()


@dataclass(frozen=True)
class OwnConcepts:
    recorded: set[str]
    """Those that were found, and those that would have been if anyone had them."""
    units: Units
    check: Check


def definitions_of(names: Iterable[str], dictionary: Concepts) -> Concepts:
    return {name: dictionary.get(name, _UNDEFINED) for name in sorted(names)}


def define_own_concepts(
    db: database.Connection,
    dictionary: Concepts,
    stated: dict[str, str],
    label_only: list[str],
    source: str,
    used: list[str] | None,
    treatments: list[str],
    as_trained: list[str],
) -> OwnConcepts:
    """From `raw_events`, registers `series`: each concept and unit, with its conversion and if it
    has a clock. A bundle reads only those that it has `used`, and judges their units itself.

    So that a patient's scores do not depend on who else is scored, the files are taken to record
    what they did `as_trained`. For a treatment, they must at least have a column of stops.
    """
    series = database.fetch(db, _SERIES)
    has_stops, series = series["has_stops"].any(), series.drop("has_stops")
    found = set(series["concept"])
    if used is None and not 0 < len(found) <= MOST_CONCEPTS:
        raise UserError(f"The events name {len(found):,} concepts, not 1 to {MOST_CONCEPTS:,}.")
    require_known(f"{source}.units", stated, {*found, *dictionary, *(used or ())})
    require_known(f"{source}.label_only", label_only, found)
    if unused := sorted(found - set(used or found)):
        found, series = found - set(unused), series.remove(pl.col("concept").is_in(unused))
    if reserved := found & set(RESERVED_NAMES):
        raise UserError(f"The events have a concept named {reserved.pop()}, which is reserved.")
    rows = [(o, name, unit, unit or stated.get(name), x) for o, name, unit, x in series.rows()]
    meant: dict[str, set[str | None]] = {name: set() for name in sorted(found)}
    for _, name, _, unit, _ in rows:
        meant[name].add(unit)
    known = {
        name: _conversions(name, set(filter(None, units)), dictionary.get(name))
        for name, units in meant.items()
    }
    with_clock = {(origin, name) for origin, name, *_, has_clock in rows if has_clock}
    described = [
        (origin, name, given, (origin, name) in with_clock, conversion.factor, conversion.zero)
        for origin, name, given, unit, _ in rows
        for conversion in [known[name].get(unit or "", Conversion())]
    ]
    db.register("series", pl.DataFrame(described, _SERIES_SCHEMA, orient="row").to_arrow())

    labs = [name for name in found if dictionary.get(name, {}).get("kind") == "lab"]
    has_other_units = any(x != Conversion() for name in labs for x in known[name].values())
    unstated = {n: dictionary[n] for n in found - set(stated) if dictionary.get(n, {}).get("usual")}
    check, implausible = _check_units(db, unstated, has_other_units, stated, source)
    assumed = [x for x in as_trained if has_stops or not _is_treatment(dictionary.get(x, {}))]
    recorded = {*found, *(name for name in (*treatments, *assumed) if name in (used or [name]))}
    whole = {name: min(filter(None, units)) for name, units in meant.items() if None not in units}
    units = Units(whole, implausible, sorted(found), unused[:MOST_CONCEPTS])
    return OwnConcepts(recorded, units, check)


def _is_treatment(concept: dict[str, Any]) -> bool:
    return concept.get("state") == "treatment"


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
) -> tuple[Check, dict[str, str]]:
    """Also gives what stops a run. A mere doubt does only if some lab has a foreign unit."""
    histogram = database.fetch(db, _HISTOGRAM, concepts=sorted(concepts))
    names, starts = np.unique(histogram["concept"].to_numpy(), return_index=True)
    values, counts = (np.split(histogram[x].to_numpy(), starts[1:]) for x in ("value", "n"))
    doubts = {
        name: doubt
        for name, *rows in zip(names, values, counts, strict=False)
        if (doubt := doubt_about(concepts[name], *rows))
    }
    lines = {
        name: f"{name}: {doubt.share:.0%} of the values are implausible in {concepts[name]['unit']}"
        + (f", and look like {doubt.likely_unit}" if doubt.likely_unit else "")
        if doubt.is_certain
        else f"{name}: the values are unusual in {concepts[name]['unit']}, "
        f"and usual in {doubt.likely_unit}"
        for name, doubt in doubts.items()
    }
    units = stated | {name: doubt.likely_unit or "UNIT" for name, doubt in doubts.items()}
    line = ", ".join(f'{name} = "{unit}"' for name, unit in units.items())
    remedy = (
        f"If so, put this under [{source}]: units = {{ {line} }}. If the values are in our unit, "
        "state that one. If a concept mixes units, give each row's in a column named `unit`."
    )
    certain = {
        name: lines[name]
        for name, doubt in doubts.items()
        if doubt.is_certain or (has_other_units and concepts[name]["kind"] == "lab")
    }
    detail = "; ".join(lines.values()) or "every concept's values fit its unit"
    return Check("units_are_plausible", not doubts, detail, bool(certain), remedy), certain

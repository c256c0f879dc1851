"""Compares an external source with the training patients. Other populations are what it is for."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.files import read_json
from icuflow.pipeline.profiles.comparison import Comparison
from icuflow.pipeline.profiles.measuring import Measured
from icuflow.pipeline.profiles.profile import Profile
from icuflow.pipeline.sources.own_concepts import Units
from icuflow.store.step import Build, Check, Summary


def compare_external(
    build: Build,
    profile: Path,
    examples: Path,
    values: Path,
    events: Path,
    concepts: dict[str, dict[str, Any]],
    fixed_units: list[str],
    width: float | None,
    source: str,
) -> Summary:
    known, units = Profile.of(read_json(profile)), Units.beside(events)
    rows = pl.read_parquet(examples, glob=False)
    scanned = pl.scan_parquet(values, glob=False)
    measured = Measured.of(scanned, rows, [*known.inputs], known.states, width)
    found = Comparison(known, rows, measured, units, concepts, {*units.stated, *fixed_units})
    build.out.write_text(json.dumps(found.notes, indent=1))
    lacking = f"it has none of the inputs {', '.join(known.inputs)}"
    checks = [
        Check(
            "inputs_are_shared",
            not found.has_no_inputs,
            lacking if found.has_no_inputs else "it has inputs of the model",
            is_hard=True,
            remedy=f"Give its concepts these names, with `rename` or `values` in sources.{source}.",
        ),
        Check(
            "units_are_as_in_training",
            not found.wrong_units,
            "; ".join(found.wrong_units.values()) or "no input looks like another unit",
            is_hard=True,
            remedy=f"State each unit under `units` in sources.{source}, even if it is the same.",
        ),
        Check(
            "is_like_training",
            not found.notes,
            "; ".join(found.notes) or "no input has shifted much",
            remedy="The external results show what that does to the models.",
        ),
    ]
    return Summary(checks=checks)

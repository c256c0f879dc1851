"""Brings what an earlier release wrote into a bundle to today's format."""

from dataclasses import asdict
from typing import Any

from icuflow.files import digest_of
from icuflow.pipeline.concepts.dictionary import built_in, condition_sets
from icuflow.pipeline.concepts.units import plain_unit
from icuflow.pipeline.layouts import layout_of, source_kinds
from icuflow.pipeline.profiles.profile import Profile, variables_of
from icuflow.tasks.kind import task_kinds

# In the order of their flags among the inputs.
_CONDITIONS_OF_FORMAT_1 = (
    *(
        "ckd",
        "diabetes",
        "hypertension",
        "acute_kidney_injury",
        "heart_failure",
        "coronary_disease",
    ),
    *("long_term_dialysis", "transplant", "recent_dialysis", "admission", "raas_inhibitor"),
    *("diuretic", "nsaid", "nephrotoxic_antimicrobial", "calcineurin_inhibitor"),
    *("glucose_lowering", "statin"),
)


def from_format_1(documents: dict[str, Any]) -> dict[str, Any]:
    """The model keeps the inputs that it learned from, and gains the fixes to reading."""
    definitions, scaling = documents["definitions"], documents["scaling"]
    kind = task_kinds()[definitions["task"]["kind"]]
    task = kind.as_in_format_1(definitions["task"], scaling)
    # Only the manifest, if it came along, has the user's own rule for the cohort.
    for step in documents.get("manifest", {}).get("lineage", {}).get("steps", {}).values():
        if query := step["settings"].get("choice", {}).get(kind.SELECTION):
            task[str(kind.SELECTION)] = query
    conditions = {name: condition_sets()[name] for name in _CONDITIONS_OF_FORMAT_1}
    units = {name: concept["unit"] for name, concept in definitions["concepts"].items()}
    ours = built_in()
    unsaved = ours.keys() & kind.concepts_of_cohort(task) - variables_of(scaling).keys()
    concepts = {name: ours[name] for name in unsaved if "state" not in ours[name]} | {
        name: _mended(name, concept, ours.get(name, {}))
        for name, concept in definitions["concepts"].items()
    }
    return documents | {
        "definitions": definitions | {"task": task, "concepts": concepts, "conditions": conditions},
        "profile": asdict(Profile.of_scaling(scaling, units)),
        "scaling": {
            part: {name: fitted | {"tail": 0.0} for name, fitted in variables.items()}
            for part, variables in scaling.items()
        },
    }


def _mended(name: str, saved: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """With today's other units, and today's items where the saved ones were ours and faulty."""
    if plain_unit(saved["unit"]) != plain_unit(ours.get("unit", "")):
        return saved
    faulty = {
        kind
        for kind in saved.keys() & source_kinds()
        if layout_of(kind).mended_since_format_1.get(name) == digest_of(saved[kind])[:8]
    }
    return saved | {key: ours[key] for key in ours.keys() & {"other_units", "usual", *faulty}}

"""Brings what an earlier release wrote into a bundle to today's format."""

from typing import Any

from icuflow.files import digest_of
from icuflow.tasks.kind import task_kinds

# By concept and source, a digest of the items that 0.1.0 read, where ours have been mended since.
_ITEMS_OF_FORMAT_1 = {
    ("heart_rate", "eicu"): "2bdc4227",
    ("systolic_arterial", "eicu"): "16e74c8d",
    ("diastolic_arterial", "eicu"): "161cfa70",
    ("mean_arterial", "eicu"): "3ab116e1",
    ("systolic_cuff", "eicu"): "b70c847f",
    ("diastolic_cuff", "eicu"): "67b6b8fd",
    ("mean_cuff", "eicu"): "95af4769",
    ("respiratory_rate", "eicu"): "2fd50732",
    ("spo2", "eicu"): "5a1e3f53",
    ("temperature", "eicu"): "65328306",
    ("fio2", "eicu"): "7829f451",
    ("gcs_eye", "eicu"): "1b8351fe",
    ("gcs_verbal", "eicu"): "6ac1334a",
    ("gcs_motor", "eicu"): "0d622aec",
    ("gcs_total", "eicu"): "8a27feda",
    ("weight", "eicu"): "188b85f1",
    ("ph", "mimic-iv"): "32efb07c",
    ("base_excess", "eicu"): "dd438cba",
}


def from_format_1(documents: dict[str, Any]) -> dict[str, Any]:
    """The model keeps the inputs that it learned from, and gains the fixes to reading."""
    definitions, scaling = documents["definitions"], documents["scaling"]
    task = task_kinds()[definitions["task"]["kind"]].as_in_format_1(definitions["task"], scaling)
    concepts = {
        name: {
            key: value
            for key, value in concept.items()
            if _ITEMS_OF_FORMAT_1.get((name, key)) != digest_of(value)[:8]
        }
        for name, concept in definitions["concepts"].items()
    }
    return documents | {
        "definitions": definitions | {"task": task, "concepts": concepts},
        "scaling": {
            part: {name: fitted | {"tail": 0.0} for name, fitted in variables.items()}
            for part, variables in scaling.items()
        },
    }

"""What the codes of a MEDS dataset mean: the usual ones, with the study's own laid over them."""

from typing import Any

from icuflow.pipeline.concepts.dictionary import MEDS_MARKS, Concept
from icuflow.pipeline.concepts.units import AS_DEFINED
from icuflow.pipeline.layouts import layout_of
from icuflow.pipeline.sources.source_settings import Source

Codes = dict[str, list[dict[str, Any]]]
# As MIMIC_IV_MEDS writes each table. It dated a result at its draw until it brought in RESULT.
_PREFIXES = {
    "chartevents": ["LAB"],
    "labevents": ["LAB", "LAB//RESULT"],
    "outputevents": ["SUBJECT_FLUID_OUTPUT"],
}


def of_marks(source: Source) -> Codes:
    usual: Codes = {code: [{"concept": role}] for code, role in MEDS_MARKS.items()}
    return usual | {code: [meaning.model_dump()] for code, meaning in source.codes.items()}


def of_all(source: Source, concepts: dict[str, Concept]) -> Codes:
    codes: Codes = {name: [{"concept": name}] for name in concepts}
    kind = source.layout.codes_of or source.kind

    def add(table: str, item: str, meaning: dict[str, Any]) -> None:
        for prefix in _PREFIXES[table]:
            delay = source.lab_delay_hours * ((table, prefix) == ("labevents", "LAB"))
            codes.setdefault(f"{prefix}//{item}", []).append(meaning | {"delay_hours": delay})

    keys = {"scale", "convert", "flag_text", "arterial_only", "yes", "no", "lasts_hours"}
    for name, concept in concepts.items():
        for item in (item for item in concept.items(kind) if item.table in _PREFIXES):
            meaning = item.model_dump(include=keys, exclude_defaults=True)
            add(item.table, item.item, meaning | {"concept": name, "usual_unit": AS_DEFINED})
    for specimen in layout_of(kind).tables["labevents"].described_by:
        add("labevents", specimen, {"concept": None, "is_specimen": True})
    return codes | of_marks(source)

"""A bundle's task with new patients as its source, and the ways to read their files."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from icuflow.errors import UserError
from icuflow.files import write_json
from icuflow.pipeline.concepts.derivation import with_parts
from icuflow.pipeline.concepts.dictionary import Concept, needs_of
from icuflow.pipeline.profiles.profile import variables_of
from icuflow.pipeline.settings import explain
from icuflow.pipeline.sources.table_events import concept_name
from icuflow.store.step import RawTable, Step, call
from icuflow.store.wiring import unimported
from icuflow.tasks.kind import TaskKind, task_kinds
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner
from icuflow.workflow.sources import plan_source
from icuflow.workflow.study import Study, read_toml, refuse_misspelt_concepts
from icuflow.workflow.tasks import task_planner

with unimported():
    from icuflow.store.file_steps import copy_raw_file

NEW = "new"
Documents = dict[str, Any]
"""A bundle's `definitions`, `scaling`, `profile` and any `imputer`, in today's format."""


@dataclass(frozen=True)
class Reading:
    source: dict[str, Any]
    """As in a study file."""
    is_makers: bool = False
    """Whether it holds settings of the source that the bundle was trained on."""
    assumed_units: frozenset[str] = frozenset()
    """The concepts whose units are among those."""


def read_mapping(mapping: str | Path | dict[str, Any]) -> dict[str, Any]:
    """A source's settings. A file may have them bare, or as a study with one source has."""
    if isinstance(mapping, dict):
        return mapping
    fields = read_toml(Path(mapping))
    sources = fields.get("sources", {"": fields})
    found = list(sources.values()) if isinstance(sources, dict) else []
    if len(found) != 1 or not isinstance(found[0], dict):
        raise UserError(f"{mapping} should describe one source, as under [sources.NAME].")
    if isinstance(path := found[0].get("path"), str):
        found[0]["path"] = Path(mapping).parent / Path(path).expanduser()
    return found[0]


def readings(documents: Documents, given: dict[str, Any], has_mapping: bool) -> list[Reading]:
    """With no mapping, the maker's is tried first, and then the usual names."""
    saved = documents["definitions"]["source"]
    if has_mapping or given.get("kind") != saved["kind"]:
        return [Reading(given)]
    makers, stated = _for_inputs_only(saved, used_concepts(documents)), given.get("units", {})
    assumed = frozenset(makers.get("units", {}).keys() - stated.keys())
    merged = makers | given | ({"units": makers["units"] | stated} if assumed else {})
    in_our_units = {key: value for key, value in merged.items() if key != "units" or stated}
    ways = [(merged, assumed), (in_our_units | ({"units": stated} if stated else {}), frozenset())]
    if "time_unit" not in given:  # the maker's times may have been numbers, and these be dates
        ways += [({k: v for k, v in source.items() if k != "time_unit"}, x) for source, x in ways]
    found = {
        repr(sorted(source.items())): Reading(source, source != given, x) for source, x in ways
    }
    return [*(reading for reading in found.values() if reading.is_makers), Reading(given)]


def with_times(documents: Documents, times: str | Path | None) -> Documents:
    definitions = documents["definitions"]
    setting = task_kinds()[definitions["task"]["kind"]].TIMES
    if times and not setting:
        raise UserError("times: this model has its own rule for when it predicts.")
    if setting and not times:
        raise UserError(
            "This model predicts at the times that you give. Name a file with the columns "
            "subject_id and prediction_time, with --times or, in Python, times=."
        )
    task = definitions["task"] | ({setting: times} if setting else {})
    return documents | {"definitions": definitions | {"task": task}}


def used_concepts(documents: Documents) -> list[str]:
    """The inputs, what they are derived from, and what the cohort's rules may look at."""
    definitions = documents["definitions"]
    kind = task_kinds()[definitions["task"]["kind"]]
    names = {*variables_of(documents["scaling"]), *kind.concepts_of_cohort(definitions["task"])}
    try:
        concepts = {name: Concept(**x) for name, x in definitions["concepts"].items()}
    except ValidationError as error:
        raise UserError(explain(error)) from None
    return sorted(with_parts(needs_of(concepts), names))


def _recorded_in_training(documents: Documents, study: Study) -> list[str]:
    """Of a database's treatments, nothing says that a user's files record any."""
    is_own = study.sources["trained"].traits.names_own_concepts
    return [
        name
        for name in documents["profile"].get("recorded", ())
        if (concept := study.concepts.get(name)) is None
        or (not concept.formula and (is_own or concept.state != "treatment"))
    ]


def _for_inputs_only(source: dict[str, Any], used: list[str]) -> dict[str, Any]:
    """Without the files and columns that only the maker's label or report needed."""
    kept = {key: value for key, value in source.items() if key != "exported_from"}
    if people := source.get("patients"):
        kept["patients"] = {k: v for k, v in people.items() if k not in ("ethnicity", "insurance")}
        kept["patients"]["static"] = [
            x for x in people.get("static", ()) if concept_name(x) in used
        ]
    files = []
    for file in source.get("events", ()):
        values = {
            raw: name for raw, name in file.get("values", {}).items() if concept_name(name) in used
        }
        if values or not file.get("values"):
            files.append(file | {"values": values})
    kept |= {
        "events": files,
        "units": {n: x for n, x in source.get("units", {}).items() if n in used},
    }
    return {key: value for key, value in kept.items() if value}


@dataclass(frozen=True)
class NewSource:
    study: Study
    task: TaskKind
    source: PlannedSource
    planner: TaskPlanner
    prepared: Prepared

    @cached_property
    def units(self) -> dict[str, dict[str, Any]]:
        return self.planner.units

    @cached_property
    def fixed_units(self) -> list[str]:
        return self.planner.fixed_units(self.source)

    @classmethod
    def plan(
        cls, documents: Documents, source: dict[str, Any], folder: Path, anyone: bool
    ) -> NewSource:
        """Nothing is written to the folder until a step runs. `anyone` lifts the least age."""
        saved = documents["definitions"]
        task = saved["task"] | {"source": "trained", "external": [NEW]}
        fields = {
            "workspace": folder / "work",
            "sources": {"trained": saved["source"] | {"path": folder / "absent"}, NEW: source},
            "tasks": {"task": task | ({"min_age": 0} if anyone else {})},
            "concepts": saved["concepts"],
        }
        try:
            context = {"conditions": saved.get("conditions"), "is_bundle": True}
            study = Study.model_validate(fields, context=context)
        except ValidationError as error:
            raise UserError(explain(error)) from None
        refuse_misspelt_concepts(study, used := used_concepts(documents))
        planned = plan_source(study, NEW, used, _recorded_in_training(documents, study))
        planner = task_planner(study, "task", [planned], _preprocessing(documents, folder))
        planner = replace(planner, inputs=planner.inputs or [*variables_of(documents["scaling"])])
        return cls(
            study, study.tasks["task"], planned, planner, study.tasks["task"].prepare(planner)
        )


def _preprocessing(documents: Documents, folder: Path) -> dict[str, Step]:
    def written(name: str) -> list[Path]:
        if not (path := folder / f"{name}.json").exists():
            write_json(path, documents[name])
        return [path]

    def step(name: str) -> Step:
        does = call(copy_raw_file, file=RawTable(f"bundle/{name}", partial(written, name)).files)
        return Step(f"bundled/{name}", "features", "", f"bundled/{name}.json", does)

    return {name: step(name) for name in ("scaling", "imputer")}

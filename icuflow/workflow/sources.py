"""The steps from a source's raw files to its common tables."""

import tomllib
from functools import cache
from typing import Any

from icuflow.errors import UserError
from icuflow.pipeline.concepts import Item, available
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.sources import locate
from icuflow.pipeline.sources.layout import CODED_TABLES, layout_of
from icuflow.pipeline.store.code import PACKAGE
from icuflow.pipeline.store.step import Step, raw_tables
from icuflow.pipeline.study import Study
from icuflow.workflow.readers import Readers
from icuflow.workflow.tasks import task_concepts

_CODE = "icuflow.pipeline.sources"


@cache
def condition_sets() -> dict[str, Any]:
    return tomllib.loads((PACKAGE / "pipeline/kidney/conditions.toml").read_text(encoding="utf-8"))


def has_diagnoses(study: Study, source: str) -> bool:
    """If not, the source is a cohort that someone has chosen already."""
    return "diagnoses" in layout_of(study.sources[source].origin).needs


def _concepts_of(study: Study, source: str, tasks: list[str]) -> list[str]:
    """What the source's tasks use. A source that no task uses gives all that it has."""
    if layout_of(study.sources[source].kind).names_own_concepts:
        return list(study.concepts)
    offered = available(study.concepts, study.sources[source].kind)
    wanted = {concept for name in tasks for concept in task_concepts(study, name) or offered}
    if any(study.tasks[name].kind == "kidney-failure" for name in tasks):
        wanted.add("egfr")  # for the label
    if tasks and wanted.isdisjoint(offered):
        raise UserError(f"sources.{source}: has none of the concepts of tasks.{tasks[0]}.")
    return [concept for concept in offered if concept in wanted or not tasks]


def plan_source(study: Study, name: str, is_scoring: bool = False) -> dict[str, Step]:
    """A source that is only scored needs no outcomes."""
    tasks = [task for task in study.tasks if name in study.tasks[task].sources]
    planner = _Planner(study, name, _concepts_of(study, name, tasks), is_scoring)
    if "unit_stays" in planner.layout.needs:
        description = "One row per row of eICU's `patient`, with the stay that it is part of."
        planner.add_table("unit_stays", description, key="patientunitstayid")
    planner.add_table("stays", "One row per ICU stay.", key="stay_id")
    planner.add_table("patients", "One row per person.", key="subject_id")
    planner.add_events()
    if "demographics" in planner.tables:
        planner.add_table("demographics", "Ethnicity and insurance, for subgroups.")
    queried = {table for task in tasks for table in study.tasks[task].queried_tables}
    if queried & {*CODED_TABLES, "conditions"} or any(
        study.tasks[task].kind.startswith("kidney") for task in tasks
    ):
        planner.add_conditions()
    if planner.layout.version_table:
        planner.add_row_counts()
    return planner.common


class _Planner:
    def __init__(self, study: Study, name: str, concepts: list[str], is_scoring: bool) -> None:
        self.study, self.name = study, name
        self.source = study.sources[name]
        self.layout = layout_of(self.source.kind)
        self.tables = layout_of(self.source.origin).needs.keys()
        self.derived = {
            concept: parts
            for concept in concepts
            if (parts := study.concepts[concept].derive_from)
            if self.layout.names_own_concepts or all(map(self._items, parts))
            if not self.source.exported_from  # which holds what was derived
        }
        self.concepts = sorted({*concepts, *(p for parts in self.derived.values() for p in parts)})
        self.common: dict[str, Step] = {}
        self.readers = Readers(study, name, self.concepts, is_scoring)
        event_tables = [table for table, spec in self.layout.tables.items() if spec.holds_events]
        for concept in study.concepts:
            tables = [item.table for item in self._items(concept)]
            require_known(f"concepts.{concept}.{self.source.kind}.table", tables, event_tables)

    def _items(self, concept: str) -> tuple[Item, ...]:
        return self.study.concepts[concept].items(self.source.kind)

    def _add(self, table: str, description: str, **fields: Any) -> None:
        name = f"sources/{self.name}/{table}"
        self.common[table] = Step(name, "sources", description, output=f"{name}.parquet", **fields)

    def add_table(self, table: str, description: str, key: str | None = None) -> None:
        if self.source.exported_from:
            advice = "Export it again from a study that has a task like this one."
            file = self.readers.raw(table, locate.meds_metadata, f"icuflow/{table}.parquet", advice)
            function = "icuflow.pipeline.sources.exported:read_table"
            self._add(table, description, function=function, inputs={"file": file})
            return
        needs, raw = self.layout.needs[table], self.layout.tables
        tables = {f"raw_{name}": self.readers.staged(name) for name in needs if name in raw}
        tables |= {name: self.common[name] for name in needs if name not in raw}
        query = f"{self.layout.folder}/{table}"
        self._add(
            table,
            description,
            function=f"{_CODE}.tables:build_table",
            inputs={"tables": tables},
            settings={"query": query, "key": key},
            sql=(query, "macros"),
            checks=("key_is_unique",) if key else (),
        )

    def add_events(self) -> None:
        is_own = self.layout.names_own_concepts
        holding = {item.table for concept in self.concepts for item in self._items(concept)}
        tables = ["events"] if is_own else sorted(holding)
        queries = {table: f"{self.layout.folder}/{table}" for table in tables}
        dictionaries = {t: d for t in tables if (d := self.layout.tables[t].dictionary)}
        derived = [f"derived/{concept}" for concept in self.derived]
        keys = {"kind", "unit", "other_units", "usual"} if is_own else set()
        concepts = {
            name: self.study.concepts[name].model_dump(
                include={"valid", "aggregate", *keys}, exclude_none=True
            )
            for name in self.concepts
        }
        items = [
            item.model_dump(exclude_none=True)
            | {"concept": name, "is_pattern": spec.item_match == "pattern"}
            | ({"detail": item.label} if spec.detail_column else {})
            for name in self.study.concepts
            for item in self._items(name)
            if item.table in tables
            for spec in [self.layout.tables[item.table]]
        ]
        own = {"source": f"sources.{self.name}", "stated": self.source.units}
        shared = ("checked", "concepts", "fates", "second_places", "volume_entries", "volumes")
        self._add(
            "events",
            "One row per valid measurement, in clinical units, with when it was known. "
            "`ledger.parquet` has the fate of every row that was read.",
            function=f"{_CODE}.events:build_events",
            inputs={
                "staged": {t: self.readers.staged(t) for t in [*tables, *dictionaries.values()]},
                "common": dict(self.common),
            },
            settings={
                "concepts": concepts,
                "items": items,
                "queries": queries,
                "derived": self.derived,
                "dictionaries": dictionaries,
                "described_by": {t: self.layout.tables[t].described_by for t in tables},
                "shard_key": self.layout.shard_key,
                "own": own | {"label_only": self.source.label_only} if is_own else None,
            },
            sql=(*queries.values(), *derived, *(f"events/{name}" for name in shared), "macros"),
            checks=(
                *("fates_add_up", "concepts_have_values", "few_values_dropped"),
                *["units_are_plausible"] * is_own,
            ),
        )

    def add_conditions(self) -> None:
        coded = [table for table in CODED_TABLES if table in self.tables]
        for table in coded:
            self.add_table(table, CODED_TABLES[table])
        self._add(
            "conditions",
            "Codes and drugs as named conditions, with the days on which each counts.",
            function="icuflow.pipeline.kidney.conditions:build_conditions",
            inputs={
                "patients": self.common["patients"],
                "tables": {t: self.common[t] for t in coded},
            },
            settings={"conditions": condition_sets()},
            sql=("kidney/conditions",),
        )

    def add_row_counts(self) -> None:
        staged = dict(self.readers.steps)
        self._add(
            "row_counts",
            "The raw tables' row counts beside the published ones.",
            function=f"{_CODE}.row_counts:compare_row_counts",
            inputs={"raw": {t: raw_tables([s])[0] for t, s in staged.items()}, "staged": staged},
            settings={
                "published": {t: self.layout.tables[t].published_rows for t in staged},
                "version_table": self.layout.version_table,
            },
            checks=("rows_match_release",),
        )

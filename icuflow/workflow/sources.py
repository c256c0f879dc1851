"""The steps from a source's raw files to its common tables."""

import re
import tomllib
from functools import cache, partial
from typing import Any

from icuflow.errors import UserError
from icuflow.pipeline.concepts import Item, available
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.sources import locate
from icuflow.pipeline.sources.layout import layout_of
from icuflow.pipeline.store.code import PACKAGE
from icuflow.pipeline.store.step import RawTable, Step, raw_tables
from icuflow.pipeline.study import Study
from icuflow.workflow.tasks import task_concepts

_CODE = "icuflow.pipeline.sources"
_CODED_TABLES = {
    "admissions": "One row per hospital admission.",
    "diagnoses": "One row per diagnosis, with when it was known.",
    "procedures": "One row per procedure, with when it was known.",
    "medications": "One row per drug order, with when it was known.",
}


@cache
def condition_sets() -> dict[str, Any]:
    return tomllib.loads((PACKAGE / "pipeline/kidney/conditions.toml").read_text(encoding="utf-8"))


def has_diagnoses(study: Study, source: str) -> bool:
    """If not, the source is a cohort that someone has chosen already."""
    return "diagnoses" in layout_of(study.sources[source].kind).needs


def _concepts_of(study: Study, source: str, tasks: list[str]) -> list[str]:
    """What the source's tasks use. A source that no task uses gives all that it has."""
    if study.sources[source].kind == "table":
        return list(study.concepts)
    offered = available(study.concepts, study.sources[source].kind)
    wanted = {concept for name in tasks for concept in task_concepts(study, name) or offered}
    if tasks and wanted.isdisjoint(offered):
        raise UserError(f"sources.{source}: has none of the concepts of tasks.{tasks[0]}.")
    return [concept for concept in offered if concept in wanted or not tasks]


def plan_source(study: Study, name: str, is_scoring: bool = False) -> dict[str, Step]:
    """A source that is only scored needs no outcomes."""
    tasks = [task for task in study.tasks if name in study.tasks[task].sources]
    planner = _Planner(study, name, _concepts_of(study, name, tasks), is_scoring)
    planner.add_table("stays", "One row per ICU stay.", key="stay_id")
    planner.add_table("patients", "One row per person.", key="subject_id")
    planner.add_events()
    if "demographics" in planner.layout.needs:
        planner.add_table("demographics", "Ethnicity and insurance, for subgroups.")
    queried = {table for task in tasks for table in study.tasks[task].queried_tables}
    if queried & {*_CODED_TABLES, "conditions"} or any(
        study.tasks[task].kind.startswith("kidney") for task in tasks
    ):
        planner.add_conditions()
    if planner.layout.version_table:
        planner.add_row_counts()
    return planner.common


class _Planner:
    def __init__(self, study: Study, name: str, concepts: list[str], is_scoring: bool) -> None:
        self.study, self.name, self.is_scoring = study, name, is_scoring
        self.source = study.sources[name]
        self.layout = layout_of(self.source.kind)
        self.derived = {
            concept: parts
            for concept in concepts
            if (parts := study.concepts[concept].derive_from) and not self._items(concept)
        }
        self.concepts = sorted({*concepts, *(p for parts in self.derived.values() for p in parts)})
        self.common: dict[str, Step] = {}
        self._staged: dict[str, Step] = {}
        event_tables = [table for table, spec in self.layout.tables.items() if spec.holds_events]
        for concept in study.concepts:
            tables = [item.table for item in self._items(concept)]
            require_known(f"concepts.{concept}.{self.source.kind}.table", tables, event_tables)

    def _items(self, concept: str) -> tuple[Item, ...]:
        return self.study.concepts[concept].items(self.source.kind)

    def _raw(self, table: str) -> RawTable:
        users = [c for c in self.concepts if any(item.table == table for item in self._items(c))]
        advice = f"The study needs this table of {self.layout.title}."
        if users and all(table not in tables for tables in self.layout.needs.values()):
            advice = f"It holds {', '.join(users)}. To do without, see a task's exclude_concepts."
        finders = {
            "csv": partial(locate.csv_table, self.source.path, table, advice),
            "challenge-records": partial(locate.challenge_records, self.source.path),
            "challenge-outcomes": partial(
                locate.challenge_outcomes, self.source.path, not self.is_scoring
            ),
            "own-patients": partial(
                locate.own_files, self.source.path, [self.source.patients.file]
            ),
            "own-events": partial(
                locate.own_files, self.source.path, [e.file for e in self.source.events]
            ),
        }
        reader = self.layout.tables[table].reader
        return RawTable(f"raw/{self.name}/{table}", finders[reader])

    def staged(self, table: str) -> Step:
        if table not in self._staged:
            function, inputs, settings = self._reading(table)
            self._staged[table] = Step(
                name=f"sources/{self.name}/staged/{table}",
                layer="staged",
                description=f"The raw `{table}`, typed and cut down to what is used.",
                function=f"{_CODE}.{function}",
                output=f"sources/{self.name}/staged/{table}.parquet",
                inputs=inputs,
                settings=settings,
                checks=("values_parse",),
            )
        return self._staged[table]

    def _reading(self, table: str) -> tuple[str, dict[str, Any], dict[str, Any]]:
        """The function that stages the table, with its inputs and settings."""
        raw, people = {"raw": self._raw(table)}, self.source.patients
        unit = {"time_unit": self.source.time_unit}
        match self.layout.tables[table].reader:
            case "challenge-records":
                return "challenge:stage_records", raw, {}
            case "own-patients":
                mapped = people.model_dump(exclude={"file", "static"}, exclude_none=True)
                optional = list(people.OUTCOMES) if self.is_scoring else []
                return (
                    "own_table:stage_patients",
                    raw,
                    {"mapped": mapped, "optional": optional, **unit},
                )
            case "own-events":
                patients = self.staged("patients")
                inputs = {**raw, "patients": patients, "patients_file": patients.inputs["raw"]}
                static = {
                    "subject_id": people.subject_id or "subject_id",
                    "values": {column: column for column in people.static},
                }
                files = [file.model_dump(exclude={"file"}) for file in self.source.events]
                return "own_table:stage_events", inputs, {"files": files, "static": static, **unit}
        spec = self.layout.tables[table]
        optional = [*spec.optional, *(spec.hindsight if self.is_scoring else ())]
        return "staging:stage_table", raw, {"optional": optional, **self._staging_settings(table)}

    def _staging_settings(self, table: str) -> dict[str, Any]:
        """All of the dictionary's items are kept, so another choice of concepts reads no file."""
        spec = self.layout.tables[table]
        everything = (item for c in self.study.concepts for item in self._items(c))
        items = sorted({item.item for item in everything if item.table == table})
        if spec.item_match == "column":
            return {"columns": dict.fromkeys(items, "number") | spec.columns}
        if not spec.item_column:
            return {"columns": spec.columns}
        for pattern in items if spec.item_match == "pattern" else ():
            try:
                re.compile(pattern)
            except re.error as error:
                raise UserError(
                    f"concepts: {pattern!r} is no regular expression: {error}"
                ) from None
        return {
            "columns": spec.columns,
            "item_column": spec.item_column,
            "items": [*items, *spec.always_keep],
            "items_are_patterns": spec.item_match == "pattern",
        }

    def add_table(self, table: str, description: str, key: str | None = None) -> None:
        needs = self.layout.needs[table]
        tables = {f"raw_{name}": self.staged(name) for name in needs if name in self.layout.tables}
        tables |= {name: self.common[name] for name in needs if name not in self.layout.tables}
        query = f"{self.layout.folder}/{table}"
        self.common[table] = Step(
            name=f"sources/{self.name}/{table}",
            layer="sources",
            description=description,
            function=f"{_CODE}.tables:build_table",
            output=f"sources/{self.name}/{table}.parquet",
            inputs={"tables": tables},
            settings={"query": query, "key": key},
            sql=(query,),
            checks=("key_is_unique",) if key else (),
        )

    def add_events(self) -> None:
        is_own = self.source.kind == "table"
        holding = {item.table for concept in self.concepts for item in self._items(concept)}
        tables = ["events"] if is_own else sorted(holding)
        queries = {table: f"{self.layout.folder}/{table}" for table in tables}
        dictionaries = {t: d for t in tables if (d := self.layout.tables[t].dictionary)}
        derived = [f"derived/{concept}" for concept in self.derived]
        concepts = {
            concept: {
                "valid": self.study.concepts[concept].valid.model_dump(exclude_none=True),
                "items": [item.model_dump(exclude_none=True) for item in self._items(concept)],
            }
            for concept in self.concepts
        }
        shared = ("events/checked", "events/concepts", "events/counts", "macros")
        self.common["events"] = Step(
            name=f"sources/{self.name}/events",
            layer="sources",
            description="One row per valid measurement, in clinical units, with when it was known.",
            function=f"{_CODE}.events:build_events",
            output=f"sources/{self.name}/events.parquet",
            inputs={
                "staged": {t: self.staged(t) for t in [*tables, *dictionaries.values()]},
                "patients": self.common["patients"],
                "stays": self.common["stays"],
            },
            settings={
                "concepts": concepts,
                "queries": queries,
                "derived": self.derived,
                "dictionaries": dictionaries,
                "shard_key": self.layout.shard_key,
                "names_own_concepts": is_own,
            },
            sql=(*queries.values(), *derived, *shared),
            checks=("concepts_have_values", "few_values_dropped"),
        )

    def add_conditions(self) -> None:
        coded = [table for table in _CODED_TABLES if table in self.layout.needs]
        for table in coded:
            self.add_table(table, _CODED_TABLES[table])
        self.common["conditions"] = Step(
            name=f"sources/{self.name}/conditions",
            layer="sources",
            description="Codes and drugs as named conditions, with the days on which each counts.",
            function="icuflow.pipeline.kidney.conditions:build_conditions",
            output=f"sources/{self.name}/conditions.parquet",
            inputs={
                "patients": self.common["patients"],
                "tables": {t: self.common[t] for t in coded},
            },
            settings={"conditions": condition_sets()},
            sql=("kidney/conditions",),
        )

    def add_row_counts(self) -> None:
        staged = dict(self._staged)
        self.common["row_counts"] = Step(
            name=f"sources/{self.name}/row_counts",
            layer="sources",
            description="The raw tables' row counts beside the published ones.",
            function=f"{_CODE}.row_counts:compare_row_counts",
            output=f"sources/{self.name}/row_counts.parquet",
            inputs={"raw": {t: raw_tables([s])[0] for t, s in staged.items()}, "staged": staged},
            settings={
                "published": {t: self.layout.tables[t].published_rows for t in staged},
                "version_table": self.layout.version_table,
            },
            checks=("rows_match_release",),
        )

"""The steps from a source's raw files to its common tables."""

from typing import Any, Unpack

from icuflow.errors import UserError
from icuflow.pipeline.concepts.dictionary import Item, available
from icuflow.pipeline.schemas import CODED_TABLES, COMMON_TABLES, LEDGER, ROW_COUNTS
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.sources import locate
from icuflow.store.step import Call, Step, StepOptions, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.planner import PlannedSource
from icuflow.workflow.staging import StagingPlanner
from icuflow.workflow.study import Study

with unimported():
    from icuflow.pipeline.concepts.conditions import build_conditions
    from icuflow.pipeline.sources.events import build_events
    from icuflow.pipeline.sources.exported import read_table
    from icuflow.pipeline.sources.row_counts import compare_row_counts
    from icuflow.pipeline.sources.tables import build_table


def plan_source(study: Study, name: str, used: list[str] | None = None) -> PlannedSource:
    """A bundle gives the concepts that it has `used`. Its new patients need no outcomes."""
    has_labels = used is None
    tasks = [task for task in study.tasks if name in study.tasks[task].sources]
    planner = _Planner(study, name, _concepts_of(study, name, tasks), has_labels)
    for table in [*planner.layout.own_tables, "stays"]:
        planner.add_table(table)
    planner.add_table("patients", "The source has no patients: its table of them has no rows.")
    planner.add_events(used)
    if "demographics" in planner.source.traits.needs:
        planner.add_table("demographics")
    if any(study.tasks[task].further_tables & {*CODED_TABLES, "conditions"} for task in tasks):
        planner.add_conditions(study.conditions)
    if version_table := planner.layout.version_table:
        planner.add_row_counts(version_table)
    return PlannedSource(name, planner.source, planner.common, planner.staging.steps, has_labels)


def _concepts_of(study: Study, source: str, tasks: list[str]) -> list[str]:
    """What the source's tasks use. A source that no task uses gives all that it has."""
    if study.sources[source].layout.names_own_concepts:
        return list(study.concepts)
    offered = available(study.concepts, study.sources[source].kind)
    wanted = {concept for name in tasks for concept in study.inputs_of(name) or offered}
    if tasks and wanted.isdisjoint(offered):
        raise UserError(f"sources.{source}: has none of the concepts of tasks.{tasks[0]}.")
    wanted |= {concept for name in tasks for concept in study.tasks[name].LABEL_CONCEPTS}
    return [concept for concept in offered if concept in wanted or not tasks]


class _Planner:
    def __init__(self, study: Study, name: str, concepts: list[str], has_labels: bool) -> None:
        self.dictionary, self.name, self.source = study.concepts, name, study.sources[name]
        self.layout = self.source.layout
        self.derived = {
            concept: list(parts)
            for concept in concepts
            if (parts := study.concepts[concept].derive_from)
            if self.layout.names_own_concepts or all(map(self._items, parts))
            if not self.source.exported_from  # which holds what was derived
        }
        self.concepts = sorted({*concepts, *(p for parts in self.derived.values() for p in parts)})
        self.common: dict[str, Step] = {}
        self.staging = StagingPlanner(name, self.source, study.concepts, self.concepts, has_labels)
        event_tables = [table for table, spec in self.layout.tables.items() if spec.holds_events]
        for concept in study.concepts:
            tables = [item.table for item in self._items(concept)]
            require_known(f"concepts.{concept}.{self.source.kind}.table", tables, event_tables)

    def _items(self, concept: str) -> tuple[Item, ...]:
        return self.dictionary[concept].items(self.source.kind)

    def _add(
        self, table: str, does: Call, description: str = "", **fields: Unpack[StepOptions]
    ) -> None:
        name, file = f"sources/{self.name}/{table}", f"{table}.parquet"
        if schema := COMMON_TABLES.get(table):
            description = f"Each row is {schema.row}. {description}".strip()
            fields["schemas"] = {file: schema, **fields.get("schemas", {})}
        self.common[table] = Step(name, "sources", description, f"{name}.parquet", does, **fields)

    def add_table(self, table: str, if_empty: str | None = None) -> None:
        if self.source.exported_from:
            advice = "Export it again from a study that has a task like this one."
            file = self.staging.raw(table, locate.meds_metadata, f"icuflow/{table}.parquet", advice)
            self._add(table, call(read_table, file=file))
            return
        needs, raw = self.layout.needs[table], self.layout.tables
        tables = {f"raw_{name}": self.staging.staged(name) for name in needs if name in raw}
        tables |= {name: self.common[name] for name in needs if name not in raw}
        query = f"{self.layout.folder}/{table}"
        does = call(build_table, tables=paths(tables), query=query, if_empty=if_empty)
        self._add(table, does, self.layout.own_tables.get(table, ""), sql=(query, "macros"))

    def add_events(self, used: list[str] | None) -> None:
        is_own = self.layout.names_own_concepts
        holding = {item.table for concept in self.concepts for item in self._items(concept)}
        tables = ["events"] if is_own else sorted(holding)
        queries = {table: f"{self.layout.folder}/{table}" for table in tables}
        dictionaries = {t: d for t in tables if (d := self.layout.tables[t].dictionary)}
        keys = {"valid", "aggregate", *("kind", "unit", "other_units", "usual") * is_own}
        items = [
            item.model_dump(exclude_none=True)
            | {"concept": name, "is_pattern": spec.item_match == "pattern"}
            | ({"detail": item.label} if spec.detail_column else {})
            for name in self.dictionary
            for item in self._items(name)
            if item.table in tables
            for spec in [self.layout.tables[item.table]]
        ]
        own = {"stated": self.source.units, "label_only": self.source.label_only, "used": used}
        does = call(
            build_events,
            staged={t: self.staging.staged(t).path for t in [*tables, *dictionaries.values()]},
            common=paths(self.common),
            concepts={
                name: self.dictionary[name].model_dump(include=keys, exclude_none=True)
                for name in self.concepts
            },
            items=items,
            queries=queries,
            derived=self.derived,
            dictionaries=dictionaries,
            described_by={t: list(self.layout.tables[t].described_by) for t in tables},
            shard_key=self.layout.shard_key,
            own={**own, "source": f"sources.{self.name}"} if is_own else None,
        )
        shared = ("checked", "concepts", "fates", "second_places", "volume_entries", "volumes")
        derived = [f"derived/{concept}" for concept in self.derived]
        checks = ("fates_add_up", "concepts_have_values", "few_values_dropped")
        self._add(
            "events",
            does,
            "`ledger.parquet` has the fate of every row that was read.",
            schemas={"ledger.parquet": LEDGER},
            sql=(*queries.values(), *derived, *(f"events/{name}" for name in shared), "macros"),
            checks=(*checks, *["units_are_plausible"] * (is_own and not used)),
        )

    def add_conditions(self, conditions: dict[str, Any]) -> None:
        coded = [table for table in CODED_TABLES if table in self.source.traits.needs]
        for table in coded:
            self.add_table(table)
        patients, tables = self.common["patients"].path, {t: self.common[t].path for t in coded}
        does = call(build_conditions, patients=patients, tables=tables, conditions=conditions)
        self._add("conditions", does, sql=("events/conditions",))

    def add_row_counts(self, version_table: str) -> None:
        staged = self.staging.steps
        does = call(
            compare_row_counts,
            raw={table: self.staging.raw_tables[table].files for table in staged},
            staged=paths(staged),
            published={table: self.layout.tables[table].published_rows for table in staged},
            version_table=version_table,
        )
        description = "The raw tables' row counts beside the published ones."
        schemas = {"row_counts.parquet": ROW_COUNTS}
        self._add("row_counts", does, description, schemas=schemas, checks=("rows_match_release",))

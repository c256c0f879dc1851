"""The steps from a source's raw files to its common tables."""

import re
from functools import partial
from typing import Any

from icuflow.errors import UserError
from icuflow.pipeline.concepts import Item, available
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.sources import locate
from icuflow.pipeline.sources.layout import layout_of
from icuflow.pipeline.store.step import RawTable, Step, raw_tables
from icuflow.pipeline.study import Study

_CODE = "icuflow.pipeline.sources"


def task_concepts(study: Study, task_name: str) -> list[str]:
    """Those that the task names, or else all that its training source has."""
    task = study.tasks[task_name]
    kind = study.sources[task.source].kind
    offered = available(study.concepts, kind)
    if lacking := sorted(set(task.concepts or ()) - set(offered)):
        raise UserError(f"tasks.{task_name}.concepts: {kind} has no {', '.join(lacking)}.")
    return sorted(set(task.concepts or offered) - set(task.exclude_concepts))


def concepts_of(study: Study, source: str) -> list[str]:
    """What the source's tasks use. A source that no task uses gives all that it has."""
    offered = available(study.concepts, study.sources[source].kind)
    tasks = [name for name, task in study.tasks.items() if source in task.sources]
    wanted = {concept for name in tasks for concept in task_concepts(study, name)}
    if tasks and wanted.isdisjoint(offered):
        raise UserError(f"sources.{source}: has none of the concepts of tasks.{tasks[0]}.")
    return [concept for concept in offered if concept in wanted or not tasks]


def plan_source(study: Study, name: str, concepts: list[str]) -> dict[str, Step]:
    planner = _Planner(study, name, concepts)
    steps = {"stays": planner.common_table("stays", "stay_id", "One row per ICU stay.")}
    steps["patients"] = planner.common_table(
        "patients", "subject_id", "One row per person.", stays=steps["stays"]
    )
    steps["events"] = planner.events(steps["patients"], steps["stays"])
    if planner.layout.version_table:
        steps["row_counts"] = planner.row_counts()
    return steps


class _Planner:
    def __init__(self, study: Study, name: str, concepts: list[str]) -> None:
        self.study, self.name = study, name
        self.source = study.sources[name]
        self.layout = layout_of(self.source.kind)
        self.derived = [concept for concept in concepts if not self._items(concept)]
        parts = {part for c in self.derived for part in study.concepts[c].derive_from}
        self.concepts = sorted({*concepts, *parts})
        self._staged: dict[str, Step] = {}
        event_tables = [table for table, spec in self.layout.tables.items() if spec.holds_events]
        for concept in study.concepts:
            tables = [item.table for item in self._items(concept)]
            require_known(f"concepts.{concept}.{self.source.kind}.table", tables, event_tables)

    def _items(self, concept: str) -> tuple[Item, ...]:
        return self.study.concepts[concept].items(self.source.kind)

    def _raw(self, table: str) -> RawTable:
        users = [c for c in self.concepts if any(item.table == table for item in self._items(c))]
        advice = f"Every {self.layout.title} study needs it."
        if users and all(table not in tables for tables in self.layout.needs.values()):
            advice = f"It holds {', '.join(users)}. To do without, see a task's exclude_concepts."
        finders = {
            "csv": partial(locate.csv_table, self.source.path, table, advice),
            "challenge-records": partial(locate.challenge_records, self.source.path),
            "challenge-outcomes": partial(locate.challenge_outcomes, self.source.path),
        }
        reader = self.layout.tables[table].reader
        return RawTable(f"raw/{self.name}/{table}", self.name, finders[reader])

    def staged(self, table: str) -> Step:
        if table not in self._staged:
            is_csv = self.layout.tables[table].reader != "challenge-records"
            function = "staging:stage_table" if is_csv else "challenge:stage_records"
            self._staged[table] = Step(
                name=f"sources/{self.name}/staged/{table}",
                layer="staged",
                description=f"{self.layout.title}'s `{table}`, typed and cut down to what we use.",
                function=f"{_CODE}.{function}",
                output=f"sources/{self.name}/staged/{table}.parquet",
                inputs={"raw": self._raw(table)},
                settings=self._staging_settings(table) if is_csv else {},
                checks=("values_parse",),
            )
        return self._staged[table]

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

    def common_table(self, table: str, key: str | None, description: str, **common: Step) -> Step:
        tables = {
            needed if needed in common else f"raw_{needed}": common.get(needed)
            or self.staged(needed)
            for needed in self.layout.needs[table]
        }
        query = f"{self.layout.folder}/{table}"
        return Step(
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

    def events(self, patients: Step, stays: Step) -> Step:
        tables = sorted({item.table for concept in self.concepts for item in self._items(concept)})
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
        return Step(
            name=f"sources/{self.name}/events",
            layer="sources",
            description="One row per valid measurement, in clinical units, with when it was known.",
            function=f"{_CODE}.events:build_events",
            output=f"sources/{self.name}/events.parquet",
            inputs={
                "staged": {t: self.staged(t) for t in [*tables, *dictionaries.values()]},
                "patients": patients,
                "stays": stays,
            },
            settings={
                "concepts": concepts,
                "queries": queries,
                "derived": derived,
                "dictionaries": dictionaries,
                "shard_key": self.layout.shard_key,
            },
            sql=(*queries.values(), *derived, *shared),
            checks=("concepts_have_values", "few_values_dropped"),
        )

    def row_counts(self) -> Step:
        staged = dict(self._staged)
        return Step(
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

"""The steps from a source's raw files to its common tables."""

from collections.abc import Iterable
from typing import Any, Unpack

from icuflow.pipeline.concepts.dictionary import Item, built_in
from icuflow.pipeline.schemas import CODED_TABLES, COMMON_TABLES, LEDGER, ROW_COUNTS
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.sources import locate
from icuflow.pipeline.step_settings import EventTable
from icuflow.store.step import Call, Step, StepOptions, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.planner import PlannedSource
from icuflow.workflow.source_concepts import SourceConcepts, concepts_of
from icuflow.workflow.staging import StagingPlanner
from icuflow.workflow.study import Study

with unimported():
    from icuflow.pipeline.concepts.conditions import build_conditions
    from icuflow.pipeline.sources.events import build_events
    from icuflow.pipeline.sources.exported import read_table
    from icuflow.pipeline.sources.row_counts import compare_row_counts
    from icuflow.pipeline.sources.tables import build_table

_SHARED_QUERIES = (
    *("checked", "coded_scores", "concepts", "fates", "parts", "second_places", "treatments"),
    *("volume_entries", "volumes"),
)


def plan_source(
    study: Study, name: str, used: list[str] | None = None, as_trained: Iterable[str] = ()
) -> PlannedSource:
    """A bundle gives the concepts that it has `used`, and those that its training source recorded.
    Its new patients need no outcomes."""
    has_labels = used is None
    tasks = [task for task in study.tasks if name in study.tasks[task].sources]
    is_coded = any(study.tasks[x].further_tables & {*CODED_TABLES, "conditions"} for x in tasks)
    planner = _Planner(study, name, concepts_of(study, name, tasks, used), has_labels, is_coded)
    for table in [*planner.layout.own_tables, "stays"]:
        planner.add_table(table)
    planner.add_table("patients", "The source has no patients: its table of them has no rows.")
    planner.add_events(used, sorted(as_trained))
    if "demographics" in planner.source.traits.needs:
        planner.add_table("demographics")
    if is_coded:
        planner.add_conditions(study.conditions)
    if version_table := planner.layout.version_table:
        planner.add_row_counts(version_table)
    states = [name for name, concept in planner.dictionary.items() if concept.state]
    return PlannedSource(
        name, planner.source, planner.common, planner.staging.steps, has_labels, states
    )


class _Planner:
    def __init__(
        self, study: Study, name: str, chosen: SourceConcepts, has_labels: bool, is_coded: bool
    ) -> None:
        self.name, self.source, self.chosen = name, study.sources[name], chosen
        self.dictionary, self.layout = study.concepts_in(name), self.source.layout
        self.concepts = chosen.all
        self.common: dict[str, Step] = {}
        event_tables = [table for table, spec in self.layout.tables.items() if spec.holds_events]
        for concept in study.concepts:
            tables = [item.table for item in self._items(concept)]
            require_known(f"concepts.{concept}.{self.source.kind}.table", tables, event_tables)
        required = self._required_tables(is_coded)
        self.staging = StagingPlanner(
            name, self.source, study.concepts, self.concepts, has_labels, required
        )

    def _required_tables(self, is_coded: bool) -> set[str]:
        specs, needs = self.layout.tables, self.layout.needs
        main = {name: items[0].table for name in self.concepts if (items := self._items(name))}
        required = {
            x for name in needs if is_coded or name not in CODED_TABLES for x in needs[name]
        }
        for name, table in main.items():
            if name in self.chosen.named or (
                name in self.chosen.inputs and specs[table].is_essential
            ):
                required.add(table)
        return required | {x for table in required & specs.keys() if (x := specs[table].dictionary)}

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

    def add_events(self, used: list[str] | None, as_trained: list[str]) -> None:
        is_own, specs, folder = (
            self.layout.names_own_concepts,
            self.layout.tables,
            self.layout.folder,
        )
        holding = {item.table for concept in self.concepts for item in self._items(concept)}
        tables = {
            name: EventTable(
                query=f"{folder}/{specs[name].query or name}",
                dictionary=specs[name].dictionary,
                described_by=[*specs[name].described_by],
                also_reads=[*specs[name].also_reads],
                shows_recording=specs[name].shows_recording,
            )
            for name in (["events"] if is_own else sorted(holding))
        }
        read = [x for n, t in tables.items() for x in (n, t["dictionary"], *t["also_reads"]) if x]
        items = [
            item.model_dump(exclude_none=True)
            | {"concept": name, "is_pattern": specs[item.table].item_match == "pattern"}
            | ({"detail": item.label} if specs[item.table].detail_column else {})
            for name in self.dictionary
            for item in self._items(name)
            if item.table in tables
        ]
        if not is_own and any(self.dictionary[name].codes for name in self.concepts):
            self.add_table("diagnoses")
        own = {
            "stated": self.source.units,
            **self.source.model_dump(include={"label_only", "treatments"}),
            "used": used,
            "as_trained": as_trained,
            "source": f"sources.{self.name}",
        }
        concepts = {name: self._definition(name) for name in self.concepts}
        ours = {name: concept.get("formula") for name, concept in built_in().items()}
        own_formulas = [
            n for n, c in concepts.items() if c.get("formula") not in (None, ours.get(n))
        ]
        does = call(
            build_events,
            staged={table: self.staging.staged(table).path for table in read},
            common=paths(self.common),
            concepts=concepts,
            items=items,
            tables=tables,
            derived=self.chosen.derived,
            shard_keys=[self.layout.shard_key, self.layout.shards_are_of],
            own=own if is_own else None,
            own_formulas=own_formulas,
            is_export=bool(self.source.exported_from),
        )
        queries = [
            *(table["query"] for table in tables.values()),
            *[f"{folder}/recording"] * any(x["shows_recording"] for x in tables.values()),
            *(f"derived/{name}" for name in self.chosen.derived if "formula" not in concepts[name]),
            *(f"events/{name}" for name in _SHARED_QUERIES),
        ]
        checks = ("fates_add_up", "concepts_have_values", "few_values_dropped")
        self._add(
            "events",
            does,
            "`ledger.parquet` has the fate of every row that was read.",
            schemas={"ledger.parquet": LEDGER},
            sql=(*queries, "macros"),
            checks=(*checks, *["units_are_plausible"] * (is_own and not used)),
            validate=lambda: _check_formulas({name: concepts[name] for name in own_formulas}),
        )

    def _definition(self, name: str) -> dict[str, Any]:
        """What the events depend on."""
        concept, keys = self.dictionary[name], {"valid", "kind", "unit", "state", "first_hours"}
        keys |= {"other_units", "usual"} if self.layout.names_own_concepts else {"codes"}
        keys |= {"formula", "parts", "at"} if name in self.chosen.derived else set()
        fixed: dict[str, Any] = {
            "aggregate": concept.aggregate,
            "other_units": {},
            "is_input": concept.is_input or name in self.chosen.wanted,
        }
        return fixed | concept.model_dump(include=keys, exclude_defaults=True)

    def add_conditions(self, conditions: dict[str, Any]) -> None:
        coded = [table for table in CODED_TABLES if table in self.source.traits.needs]
        for table in (table for table in coded if table not in self.common):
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


def _check_formulas(concepts: dict[str, dict[str, Any]]) -> None:
    for name, concept in concepts.items():
        from icuflow.pipeline.derivation.formulas import check_formula  # it loads Polars

        check_formula(name, concept)

"""Reads a few patients from frames, with the steps' own queries and functions but no file."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from icuflow import sql
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline import database
from icuflow.pipeline.derivation.computing import EVERY_STAY, to_derive
from icuflow.pipeline.examples import with_exclusion
from icuflow.pipeline.features.graphs import graph_tensors
from icuflow.pipeline.features.hourly import hourly_tensors
from icuflow.pipeline.features.hourly_table import binned
from icuflow.pipeline.features.imputation import Imputer
from icuflow.pipeline.features.observations import register_aggregates
from icuflow.pipeline.features.series import Series
from icuflow.pipeline.features.summary import summary_tensors
from icuflow.pipeline.features.tensor_files import Tensors
from icuflow.pipeline.profiles.profile import variables_of
from icuflow.pipeline.sources.events import computation_of
from icuflow.pipeline.sources.items import ITEM_SCHEMA, define_concepts
from icuflow.pipeline.sources.ledger import DERIVED, check_losses
from icuflow.pipeline.sources.own_concepts import OwnConcepts, define_own_concepts, definitions_of
from icuflow.pipeline.sources.raw_files import Frame
from icuflow.pipeline.sources.readings import check_readings
from icuflow.pipeline.sources.table_events import NO_EVENTS, Events
from icuflow.pipeline.sources.table_patients import read_patients
from icuflow.pipeline.step_settings import Query
from icuflow.predicting.new_patients import NewPatients
from icuflow.predicting.new_source import NEW, Documents, NewSource
from icuflow.store.step import Build
from icuflow.tasks.windowed import WindowedTask

MOST_ROWS = 20_000
"""With more, the steps are quick enough, and keep within the memory limit."""
_NOWHERE = Build(out=Path(), scratch=Path(), resume=Path(), progress=lambda what, share: None)
_NO_ITEMS = pl.DataFrame(schema=ITEM_SCHEMA)


class MemoryReader:
    """It keeps a database from call to call, so use it from one thread at a time."""

    def __init__(
        self, new: NewSource, task: WindowedTask, candidates: Query, documents: Documents
    ) -> None:
        self.new, self.task, self.candidates, self.documents = new, task, candidates, documents
        self.variables = [*variables_of(documents["scaling"])]
        self.reading = {name: x.call.settings["reading"] for name, x in new.source.staged.items()}
        self.events = new.source.tables["events"].call.settings
        self.db = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        # On so few rows, finding a better plan takes longer than running the plain one.
        self.db.execute(f"PRAGMA disable_optimizer; {sql.text('macros')}")
        self.concepts = concepts = definitions_of(
            self.events["own"]["used"], self.events["concepts"]
        )
        files = [spec["file"] for spec in self.reading["events"]["files"].values()]
        define_concepts(self.db, concepts, [], {*files, DERIVED})
        self.gate = task.gate(new.planner, new.source)
        register_aggregates(self.db, new.planner.aggregates, self.gate["states"])

    @classmethod
    def of(cls, new: NewSource, documents: Documents) -> MemoryReader | None:
        """If the task allows it."""
        if isinstance(new.task, WindowedTask) and not new.prepared.selection:
            query = new.task.candidates(new.planner, new.source)
            return cls(new, new.task, query, documents) if query else None
        return None

    @cached_property
    def _imputer(self) -> Imputer:
        return Imputer.of(self.documents["imputer"])

    def read(self, events: pl.DataFrame, patients: pl.DataFrame, needs_grid: bool) -> NewPatients:
        people = Frame("patients", patients)
        staged, tally = read_patients(_NOWHERE, people, **self.reading["patients"])
        raw = {"events": Frame("events", events), "patients": people}
        reader = Events(_NOWHERE, raw, **self.reading["events"])
        rows = pl.concat([NO_EVENTS, *reader.batches(staged, tally.clocks)])
        checks, db = [tally.check(), reader.tally.check()], self.db
        db.begin()
        try:
            found = self._common_tables(staged, rows)
            fates = database.fetch(db, sql.text("events/fates"))
            checks.append(check_losses(fates, found.units.found)[1])
            examples, excluded = self._examples()
            gate = {"concepts": self.variables, **self.gate}
            db.register("examples", examples.to_arrow())
            values = database.rows_of(
                db, Query(name="features/observations", parameters=gate, tables={})
            )
            values = values.rename({"example_id": self.task.grid()["key"]})
            cube = None
            if needs_grid:
                db.register("observations", values.to_arrow())
                ids = examples["example_id"].to_numpy()
                cube = binned(db, ids, self.variables, self.gate["states"], self.task.grid())
        finally:
            db.rollback()
        series = Series.of(values, examples, self.variables)

        @cache
        def tensors(representation: str) -> TensorFile:
            return TensorFile(self._tensors(representation, examples, series, cube), representation)

        notes = [check.message for check in checks if not check.passed]
        return NewPatients(examples, excluded, values.lazy(), found.units, tensors, notes)

    def _common_tables(self, patients: pl.DataFrame, events: pl.DataFrame) -> OwnConcepts:
        db, settings = self.db, self.events
        db.register("raw_patients", patients.to_arrow())
        db.register("raw_events", events.to_arrow())
        for table in ("stays", "patients"):
            database.create(db, table, self.new.source.tables[table].call.settings["query"])
        found = define_own_concepts(db, settings["concepts"], **settings["own"])
        concepts, queries = self.concepts, {"events": settings["tables"]["events"]["query"]}
        order = to_derive(concepts, settings["derived"], found.recorded)
        treatments = [x for x in found.recorded if concepts[x].get("state") == "treatment"]
        check_readings(db, queries, _NO_ITEMS, concepts, order, is_own=True)
        recording = dict.fromkeys(treatments, EVERY_STAY)
        computation_of(concepts, found.recorded, order, recording).run(db)
        db.execute("CREATE VIEW events AS SELECT * REPLACE (concept::TEXT AS concept) FROM kept")
        return found

    def _examples(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        screening = self.new.prepared.examples[NEW].call.settings["screening"]
        rows = with_exclusion(database.rows_of(self.db, self.candidates), screening["rules"])
        examples = rows.filter(pl.col("exclusion").is_null()).sort("example_id")
        excluded = rows.drop_nulls("exclusion").select(*screening["ids"], reason="exclusion")
        return examples.with_columns(split=pl.lit("external"), fold=-1), excluded

    def _tensors(
        self, representation: str, stays: pl.DataFrame, series: Series, cube: Any
    ) -> Tensors:
        scaling, planner = self.documents["scaling"], self.new.planner
        categories, zero_filled, grid = self.task.categories, planner.zero_filled, self.task.grid()
        if representation == "graphs":
            return graph_tensors(
                stays, [series], scaling, planner.kinds, categories, grid["length"]
            )
        if representation == "summary":
            return summary_tensors(
                stays,
                [series],
                scaling,
                categories,
                zero_filled,
                self.gate["states"],
                grid["length"],
            )
        parts, steps = [(stays, cube.transpose(1, 2, 0))], grid["steps"]
        return hourly_tensors(
            stays, parts, scaling, self._imputer, categories, zero_filled, steps, _NOWHERE.progress
        )

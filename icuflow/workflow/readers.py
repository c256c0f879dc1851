"""The step that stages one raw table of a source: its files, its reader and their settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from icuflow.errors import UserError
from icuflow.pipeline.concepts import Item
from icuflow.pipeline.source_settings import EventsFile
from icuflow.pipeline.sources import locate
from icuflow.pipeline.sources.layout import layout_of
from icuflow.pipeline.store.step import RawTable, Step
from icuflow.pipeline.study import Study
from icuflow.workflow import meds_codes


@dataclass
class Readers:
    study: Study
    name: str
    concepts: list[str]
    """Those that the source's tasks use."""
    is_scoring: bool
    steps: dict[str, Step] = field(default_factory=dict)
    _raw_tables: dict[str, RawTable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.source = self.study.sources[self.name]
        self.layout = layout_of(self.source.kind)

    def raw(self, table: str, finder: Callable[..., list[Path]], *arguments: Any) -> RawTable:
        files = partial(finder, self.source.path, *arguments)
        return self._raw_tables.setdefault(table, RawTable(f"raw/{self.name}/{table}", files))

    def staged(self, table: str) -> Step:
        if table not in self.steps:
            function, inputs, settings = self._reading(table)
            checks = ["values_parse", *["codes_have_rows"] * (function == "meds:stage_events")]
            self.steps[table] = Step(
                name=f"sources/{self.name}/staged/{table}",
                layer="staged",
                description=f"The raw `{table}`, typed and cut down to what is used.",
                function=f"icuflow.pipeline.sources.{function}",
                output=f"sources/{self.name}/staged/{table}.parquet",
                inputs=inputs,
                settings=settings,
                checks=(*checks, *["table_is_present"] * ("if_absent" in settings)),
            )
        return self.steps[table]

    @property
    def _saved_as(self) -> dict[str, Any]:
        return {
            "saved_as": self.source.model_dump(include={"encoding", "timezone", "ignore_columns"})
        }

    def _reading(self, table: str) -> tuple[str, dict[str, Any], dict[str, Any]]:
        match self.layout.tables[table].reader:
            case "challenge-records":
                raw = self.raw(table, locate.challenge_records)
                return "challenge:stage_records", {"raw": raw}, {}
            case "challenge-outcomes":
                raw = self.raw(table, locate.challenge_outcomes, not self.is_scoring)
                return "staging:stage_table", {"raw": raw}, self._staging_settings(table)
            case "own-patients":
                return self._own_patients()
            case "own-events":
                return self._own_events()
            case "meds-marks":
                raw = self.raw("data", locate.meds_shards)
                splits = self.raw("splits", locate.meds_metadata, "subject_splits.parquet")
                settings = {"codes": meds_codes.of_marks(self.source), **self._saved_as}
                return "meds:stage_marks", {"raw": raw, "splits": splits}, settings
            case "meds-events":
                return self._meds_events()
        items = [(c, item) for c in self.concepts for item in self._items(c, table)]
        users = ", ".join(dict.fromkeys(concept for concept, _ in items))
        is_needed = any(table in tables for tables in self.layout.needs.values())
        advice: str | None = f"The study needs this table of {self.layout.title}."
        settings = self._staging_settings(table)
        if not is_needed or self.layout.tables[table].may_be_absent:
            advice = f"It holds {users}. To do without, see a task's exclude_concepts."
            if all(item.priority for _, item in items):
                advice = None
                settings["if_absent"] = (
                    f"Some hospitals chart {users or 'dialysis'} only in {table}, so their "
                    "patients will seem to have none. Add the table."
                )
        raw = self.raw(table, locate.database_table, table, advice)
        return "staging:stage_table", {"raw": raw}, settings

    def _own_patients(self) -> tuple[str, dict[str, Any], dict[str, Any]]:
        people = self.source.patients
        shared = [file for file in self.source.events if file.file == people.file]
        settings = {
            "spec": people.model_dump(exclude={"static"}) | self._id_column,
            "optional": list(people.OUTCOMES) if self.is_scoring else [],
            "other_columns": [*people.static, *(c for f in shared for c in (f.time, *f.values))],
        }
        raw = self.raw("patients", locate.own_files, people.file)
        return "table_patients:stage_patients", {"raw": raw}, settings | self._own_reading

    def _own_events(self) -> tuple[str, dict[str, Any], dict[str, Any]]:
        people, events = self.source.patients, self.source.events
        names = ["events", *(f"events_{number}" for number in range(2, len(events) + 1))]
        files = {name: file.model_dump() for name, file in zip(names, events, strict=True)}
        if people.static:  # read like a wide file with no time
            shared = people.model_dump(include={"file", "encoding", "id_from_file_name"})
            static = EventsFile(**shared, **self._id_column).model_dump()
            files["patients"] = static | {"time": None, "values": {c: c for c in people.static}}
        raw = {name: self.raw(name, locate.own_files, file["file"]) for name, file in files.items()}
        inputs = {"raw": raw, "patients": self.staged("patients")}
        return "table_events:stage_events", inputs, {"files": files, **self._own_reading}

    @property
    def _id_column(self) -> dict[str, Any]:
        return {"subject_id": self.source.patients.subject_id or "subject_id"}

    @property
    def _own_reading(self) -> dict[str, Any]:
        return self.source.model_dump(include={"time_unit", "fill_ids"}) | self._saved_as

    def _meds_events(self) -> tuple[str, dict[str, Any], dict[str, Any]]:
        source, concepts = self.source, self.study.concepts
        inputs = {
            "raw": self.raw("data", locate.meds_shards),
            "superseded": self.raw(
                "superseded", locate.meds_metadata, "icuflow/superseded.parquet"
            ),
        }
        settings = {
            "codes": meds_codes.of_all(source, concepts),
            "mapped": sorted(source.mapped_concepts),
            "units": {name: [c.unit, *c.other_units] for name, c in concepts.items()},
            "unit_column": source.unit_column,
            "is_exported": bool(source.exported_from),
        }
        return "meds:stage_events", inputs, settings | self._saved_as

    def _items(self, concept: str, table: str) -> list[Item]:
        items = self.study.concepts[concept].items(self.source.kind)
        return [item for item in items if item.table == table]

    def _staging_settings(self, table: str) -> dict[str, Any]:
        """All of the dictionary's items are kept, so another choice of concepts reads no file."""
        spec = self.layout.tables[table]
        listed = [item for concept in self.study.concepts for item in self._items(concept, table)]
        items = sorted({item.item for item in listed})
        settings = {
            **spec.model_dump(include={"columns", "codes", "only_without"}),
            "optional": [*spec.optional, *(spec.hindsight if self.is_scoring else ())],
            "shard_key": self.layout.shard_key if spec.holds_events else None,
            **self._saved_as,
        }
        if spec.item_match == "column":
            unread = sorted(set(spec.other_items) - set(items))
            columns = dict.fromkeys(items, "number") | spec.columns
            return settings | {"columns": columns, "item_columns": items, "only_counted": unread}
        if not spec.item_column:
            return settings
        for pattern in items if spec.item_match == "pattern" else ():
            try:
                re.compile(pattern)
            except re.error as error:
                raise UserError(
                    f"concepts: {pattern!r} is no regular expression: {error}"
                ) from None
        selection = {
            "column": spec.item_column,
            "items": [*items, *spec.described_by, *spec.also_kept],
            "are_patterns": spec.item_match == "pattern",
            "detail": spec.detail_column,
            "details": sorted({i.label for i in listed if i.label and spec.detail_column}),
            "with_text": [int(i.item) for i in listed if i.flag_text and i.item.isdecimal()],
        }
        return settings | {"selection": selection}

"""The step that stages one raw table of a source: its files, its reader and their settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from icuflow.errors import UserError
from icuflow.pipeline.concepts.dictionary import Concept, Item
from icuflow.pipeline.sources import locate
from icuflow.pipeline.sources.source_settings import EventsFile, Source
from icuflow.store.step import Call, RawTable, Step, call
from icuflow.store.wiring import unimported
from icuflow.workflow import meds_codes

with unimported():
    from icuflow.pipeline.sources.challenge import stage_records
    from icuflow.pipeline.sources.hourly_records import stage_hourly_records
    from icuflow.pipeline.sources.meds import stage_coded_events, stage_marks
    from icuflow.pipeline.sources.staging import stage_table
    from icuflow.pipeline.sources.table_events import stage_events
    from icuflow.pipeline.sources.table_patients import stage_patients


@dataclass
class StagingPlanner:
    name: str
    source: Source
    dictionary: dict[str, Concept]
    concepts: list[str]
    """Those that the source's tasks use."""
    has_labels: bool
    required: set[str]
    """The raw tables that the study cannot do without."""
    steps: dict[str, Step] = field(default_factory=dict)
    raw_tables: dict[str, RawTable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.layout = self.source.layout
        self.saved_as = self.source.model_dump(include={"encoding", "timezone", "ignore_columns"})
        self.id_column = self.source.patients.subject_id or "subject_id"

    def raw(self, table: str, finder: Callable[..., list[Path]], *arguments: Any) -> list[Path]:
        files = partial(finder, self.source.path, *arguments)
        return self.raw_tables.setdefault(table, RawTable(f"raw/{self.name}/{table}", files)).files

    def staged(self, table: str) -> Step:
        if table not in self.steps:
            reading, *checks = self._reading(table)
            name = f"sources/{self.name}/staged/{table}"
            description = f"The raw `{table}`, typed and cut down to what is used."
            self.steps[table] = Step(
                name,
                "staged",
                description,
                f"{name}.parquet",
                reading,
                checks=("values_parse", *checks),
            )
        return self.steps[table]

    def _reading(self, table: str) -> tuple[Call, *tuple[str, ...]]:
        """With any checks beside the usual one."""
        match self.layout.tables[table].reader:
            case "challenge-records":
                return (call(stage_records, raw=self.raw(table, locate.challenge_records)),)
            case "challenge-outcomes":
                raw = self.raw(table, locate.challenge_outcomes, self.has_labels)
                return (self._database_table(table, raw),)
            case "hourly-records":
                return (call(stage_hourly_records, raw=self.raw(table, locate.hourly_records)),)
            case "own-patients":
                return (self._own_patients(),)
            case "own-events":
                return (self._own_events(),)
            case "meds-marks":
                raw, codes = self.raw("data", locate.meds_shards), meds_codes.of_marks(self.source)
                splits = self.raw("splits", locate.meds_metadata, "subject_splits.parquet")
                return (
                    call(stage_marks, raw=raw, splits=splits, codes=codes, saved_as=self.saved_as),
                )
            case "meds-events":
                return self._meds_events(), "codes_have_rows"
        users = ", ".join(concept for concept in self.concepts if self._items(concept, table))
        if table not in self.required:
            note = (
                f"Without it, {users or 'diagnoses'} and what follows from them may be unknown or "
                "incomplete. Add the table."
            )
            raw = self.raw(table, locate.database_table, table, None)
            return self._database_table(table, raw, note), "table_is_present"
        advice = f"It holds {users}. To do without, see a task's exclude_concepts."
        if not users or any(table in tables for tables in self.layout.needs.values()):
            advice = f"The study needs this table of {self.layout.title}."
        return (self._database_table(table, self.raw(table, locate.database_table, table, advice)),)

    def _own_patients(self) -> Call:
        source, people = self.source, self.source.patients
        shared = [file for file in source.events if file.file == people.file]
        reading = {
            "spec": people.model_dump(exclude={"static"}) | {"subject_id": self.id_column},
            "optional": [] if self.has_labels else list(people.OUTCOMES),
            "other_columns": [*people.static, *(c for f in shared for c in (f.time, *f.values))],
        }
        raw = self.raw("patients", locate.own_files, people.file)
        return call(stage_patients, raw=raw, reading=reading | self._as_saved)

    @property
    def _as_saved(self) -> dict[str, Any]:
        return {
            "saved_as": self.saved_as,
            **self.source.model_dump(include={"time_unit", "fill_ids"}),
        }

    def _own_events(self) -> Call:
        source, people = self.source, self.source.patients
        names = ["events", *(f"events_{number}" for number in range(2, len(source.events) + 1))]
        files = {name: file.model_dump() for name, file in zip(names, source.events, strict=True)}
        if people.static:  # read like a wide file with no time
            shared = people.model_dump(include={"file", "encoding", "id_from_file_name"})
            static = EventsFile(**shared, subject_id=self.id_column).model_dump()
            files["patients"] = static | {"time": None, "values": {c: c for c in people.static}}
            files["patients"]["intime"] = people.intime or "intime"
        return call(
            stage_events,
            raw={name: self.raw(name, locate.own_files, x["file"]) for name, x in files.items()},
            patients=self.staged("patients").path,
            reading={"files": files, **self._as_saved},
        )

    def _meds_events(self) -> Call:
        return call(
            stage_coded_events,
            raw=self.raw("data", locate.meds_shards),
            superseded=self.raw("superseded", locate.meds_metadata, "icuflow/superseded.parquet"),
            codes=meds_codes.of_all(self.source, self.dictionary),
            mapped=sorted(self.source.mapped_concepts),
            units={name: [c.unit, *c.other_units] for name, c in self.dictionary.items()},
            unit_column=self.source.unit_column,
            stop_column=self.source.stop_column,
            is_exported=bool(self.source.exported_from),
            saved_as=self.saved_as,
        )

    def _items(self, concept: str, table: str) -> list[Item]:
        return [x for x in self.dictionary[concept].items(self.source.kind) if x.table == table]

    def _database_table(self, table: str, raw: list[Path], if_absent: str | None = None) -> Call:
        """All of the dictionary's items are kept, so another choice of concepts reads no file."""
        spec = self.layout.tables[table]
        listed = [item for concept in self.dictionary for item in self._items(concept, table)]
        items = sorted({item.item for item in listed})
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
            "with_text": [int(i.item) for i in listed if _reads_text(i) and i.item.isdecimal()],
            "keeps_all_rows": spec.keeps_all_rows or "*" in items,
            "if_empty": spec.item_if_empty,
        }
        item_columns = items if spec.item_match == "column" else []
        return call(
            stage_table,
            raw=raw,
            columns={**dict.fromkeys(item_columns, "number"), **spec.columns},
            selection=selection if spec.item_column else None,
            item_columns=item_columns,
            only_counted=sorted(set(spec.other_items) - set(items)),
            optional=[*spec.optional, *(() if self.has_labels else spec.hindsight)],
            codes=spec.codes,
            only_without=spec.only_without,
            shard_key=self.layout.shard_key if spec.holds_events else None,
            saved_as=self.saved_as,
            if_absent=if_absent,
        )


def _reads_text(item: Item) -> bool:
    return bool(item.flag_text or item.yes or item.no)

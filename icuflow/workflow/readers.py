"""The step that stages one raw table of a source: its files, its reader and their settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from icuflow.errors import UserError
from icuflow.pipeline.sources import locate
from icuflow.pipeline.sources.layout import layout_of
from icuflow.pipeline.store.step import RawTable, Step
from icuflow.pipeline.study import Study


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
            self.steps[table] = Step(
                name=f"sources/{self.name}/staged/{table}",
                layer="staged",
                description=f"The raw `{table}`, typed and cut down to what is used.",
                function=f"icuflow.pipeline.sources.{function}",
                output=f"sources/{self.name}/staged/{table}.parquet",
                inputs=inputs,
                settings=settings,
                checks=("values_parse", *["codes_have_rows"] * (function == "meds:stage_events")),
            )
        return self.steps[table]

    def _reading(self, table: str) -> tuple[str, dict[str, Any], dict[str, Any]]:
        source, people = self.source, self.source.patients
        unit = {"time_unit": source.time_unit}
        codes = {"codes": {code: meaning.model_dump() for code, meaning in source.codes.items()}}
        match self.layout.tables[table].reader:
            case "challenge-records":
                raw = self.raw(table, locate.challenge_records)
                return "challenge:stage_records", {"raw": raw}, {}
            case "challenge-outcomes":
                raw = self.raw(table, locate.challenge_outcomes, not self.is_scoring)
                return "staging:stage_table", {"raw": raw}, self._staging_settings(table)
            case "own-patients":
                raw = self.raw(table, locate.own_files, [people.file])
                mapped = people.model_dump(exclude={"file", "static"}, exclude_none=True)
                optional = list(people.OUTCOMES) if self.is_scoring else []
                settings = {"mapped": mapped, "optional": optional, **unit}
                return "own_table:stage_patients", {"raw": raw}, settings
            case "own-events":
                raw = self.raw(table, locate.own_files, [file.file for file in source.events])
                patients = self.staged("patients")
                inputs = {"raw": raw, "patients": patients, "patients_file": patients.inputs["raw"]}
                static = {
                    "subject_id": people.subject_id or "subject_id",
                    "values": {column: column for column in people.static},
                }
                files = [file.model_dump(exclude={"file"}) for file in source.events]
                return "own_table:stage_events", inputs, {"files": files, "static": static, **unit}
            case "meds-marks":
                raw = self.raw("data", locate.meds_shards)
                splits = self.raw("splits", locate.meds_metadata, "subject_splits.parquet")
                return "meds:stage_marks", {"raw": raw, "splits": splits}, codes
            case "meds-events":
                raw, is_exported = self.raw("data", locate.meds_shards), bool(source.exported_from)
                known = {"concepts": sorted(self.study.concepts), "is_exported": is_exported}
                return "meds:stage_events", {"raw": raw}, {**codes, **known}
        raw = self.raw(table, locate.database_table, table, self._advice_if_absent(table))
        return "staging:stage_table", {"raw": raw}, self._staging_settings(table)

    def _items(self, concept: str, table: str) -> list[str]:
        items = self.study.concepts[concept].items(self.source.kind)
        return [item.item for item in items if item.table == table]

    def _advice_if_absent(self, table: str) -> str:
        users = [concept for concept in self.concepts if self._items(concept, table)]
        if users and all(table not in tables for tables in self.layout.needs.values()):
            return f"It holds {', '.join(users)}. To do without, see a task's exclude_concepts."
        return f"The study needs this table of {self.layout.title}."

    def _staging_settings(self, table: str) -> dict[str, Any]:
        """All of the dictionary's items are kept, so another choice of concepts reads no file."""
        spec = self.layout.tables[table]
        items = sorted({item for c in self.study.concepts for item in self._items(c, table)})
        settings = {
            "columns": spec.columns,
            "optional": [*spec.optional, *(spec.hindsight if self.is_scoring else ())],
            "shard_key": self.layout.shard_key if spec.holds_events else None,
        }
        if spec.item_match == "column":
            return settings | {"columns": dict.fromkeys(items, "number") | spec.columns}
        if not spec.item_column:
            return settings
        for pattern in items if spec.item_match == "pattern" else ():
            try:
                re.compile(pattern)
            except re.error as error:
                raise UserError(
                    f"concepts: {pattern!r} is no regular expression: {error}"
                ) from None
        return settings | {
            "item_column": spec.item_column,
            "items": [*items, *spec.always_keep],
            "items_are_patterns": spec.item_match == "pattern",
        }

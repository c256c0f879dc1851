"""Stages the measurements of a user's own table, from long and wide files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.files import read_json
from icuflow.pipeline.settings import MOST_CONCEPTS
from icuflow.pipeline.shards import write_for_sharding
from icuflow.pipeline.sources import times
from icuflow.pipeline.sources.batches import COUNTS, Tally
from icuflow.pipeline.sources.raw_files import Frame, Opener, RawFile
from icuflow.pipeline.sources.table_files import Columns, TableReader, require_one_clock
from icuflow.pipeline.sources.table_patients import clocks_file
from icuflow.store.step import Build, Summary

_EVENTS = pl.Schema(
    {
        "origin": pl.String(),
        "stay_id": pl.Int64(),
        "time": pl.Datetime("us"),
        "known_at": pl.Datetime("us"),
        "stop": pl.Datetime("us"),
        "is_span": pl.Boolean(),
        "concept": pl.String(),
        "value": pl.Float64(),
        "unit": pl.String(),
        "is_static": pl.Boolean(),
        "has_clock": pl.Boolean(),
        "problem": pl.String(),
    }
)
NO_EVENTS = pl.DataFrame(schema=_EVENTS)
_OF_A_STAY = ("subject_id", "stay_id", "concept")
_USED_IF_PRESENT = {"known_at": "moment", "stop": "moment", "unit": "text"}


def stage_events(
    build: Build, raw: dict[str, list[Path]], patients: Path, reading: dict[str, Any]
) -> Summary:
    events = Events(build, raw, **reading)
    clocks = {clock: Path(name) for clock, name in read_json(clocks_file(patients)).items()}
    batches = events.batches(pl.read_parquet(patients, glob=False), clocks)
    write_for_sharding(build.out, NO_EVENTS, batches, "stay_id")
    keys = ("table", "concept", "fate", "rows")
    entries = [dict(zip(keys, (*key, rows), strict=True)) for key, rows in events.counts.items()]
    Tally.write_counts(build.out, pl.DataFrame(entries, COUNTS))
    unread = {name for file, _ in events.opened for name in file.names} - {
        raw.lower() for _, columns in events.opened for raw, _ in columns.values()
    }
    facts = {"columns not read as measurements": ", ".join(sorted(filter(None, unread))) or "none"}
    return Summary({"raw rows": events.tally.rows, **facts}, checks=[events.tally.check()])


class Events:
    """`raw` and `files` have the same keys. A file with no `time` holds static values."""

    def __init__(
        self,
        build: Build,
        raw: Mapping[str, list[Path] | Frame],
        files: dict[str, dict[str, Any]],
        saved_as: dict[str, Any],
        time_unit: str | None,
        fill_ids: bool,
    ) -> None:
        self.reader = TableReader(Opener(build.scratch, **saved_as), time_unit, fill_ids)
        self.specs = list(files.values())
        self.opened = [_open(self.reader, raw[key], spec) for key, spec in files.items()]
        self.tally = Tally.of(build, (file for file, _ in self.opened), self.reader.opener.timezone)
        self.counts = Counter[tuple[str, str | None, str | None]]()

    def batches(self, patients: pl.DataFrame, clocks: dict[str, Path]) -> Iterator[pl.DataFrame]:
        """`clocks` are those of the patients' times."""
        people, names, tally = _People(patients), _ConceptNames(), self.tally
        for (file, columns), spec in zip(self.opened, self.specs, strict=True):
            origin, unparsed = spec["file"], tally.unparsed.copy()
            parts = (_as_long(rows, spec) for rows in self.reader.read(file, columns, tally))
            placed = (people.placed(rows) for rows in parts)
            for rows in placed if spec["time"] else [_static(file.path, pl.concat(placed))]:
                rows = rows.with_columns(concept=names.of(rows["concept"], spec["rename"]))
                for concept, count in rows["concept"].value_counts().rows():
                    self.counts[origin, concept, None if concept else "no concept"] += count
                rows = _timed(rows.drop_nulls("concept"), self.reader.time_unit)
                rows = people.checked(file.path, rows).with_columns(origin=pl.lit(origin))
                yield rows.select(list(_EVENTS)).cast(_EVENTS)
            for column, concept in spec["values"].items():
                failures = (tally.unparsed - unparsed)[column.lower()]
                self.counts[origin, concept_name(concept), "not a number"] += failures
        require_one_clock(clocks | tally.clocks)
        people.require_a_match()


@lru_cache(maxsize=MOST_CONCEPTS)
def concept_name(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).lower()
    return re.sub(r"[^\w-]+", "_", plain).strip("_")


def _open(
    reader: TableReader, paths: list[Path] | Frame, spec: dict[str, Any]
) -> tuple[RawFile, Columns]:
    columns = {f"value of {raw}": (raw, "number") for raw in spec["values"]} or {
        "concept": (spec["concept"], "name"),
        "value": (spec["value"], "number"),
    }
    kinds = {"subject_id": "text", "time": "moment", **_USED_IF_PRESENT}
    columns |= {name: (spec[name], kind) for name, kind in kinds.items() if spec[name]}
    taken = [raw.lower() for raw, _ in columns.values()]
    # In a wide file, one column cannot give the units of several concepts.
    usual = [x for x in _USED_IF_PRESENT if spec["time"] and not (x == "unit" and spec["values"])]
    optional = [name for name in usual if name not in columns and name not in taken]
    wanted = {name: (name, kinds[name]) for name in optional}
    if intime := spec.get("intime"):  # it says which stay a static value belongs to
        wanted["intime"] = (intime.lower(), "moment")
    file = reader.open(paths, spec, taken, [raw for raw, _ in wanted.values()])
    return file, columns | {name: x for name, x in wanted.items() if x[0] in file.names}


def _as_long(rows: pl.DataFrame, spec: dict[str, Any]) -> pl.DataFrame:
    if wide := {f"value of {raw}": concept for raw, concept in spec["values"].items()}:
        rows = rows.unpivot(list(wide), index=pl.selectors.exclude(wide), variable_name="concept")
        rows = rows.drop_nulls("value").with_columns(pl.col("concept").replace(wide))
    lacking = [name for name in ("unit", "problem", "stop") if name not in rows]
    empty = (pl.lit(None, _EVENTS[name]).alias(name) for name in lacking)
    return rows.with_columns(*empty, is_span="stop" in rows)


def _static(path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    """They count as known from the start, so one that changes later would leak."""
    changing = rows.filter(pl.col("value").n_unique().over(*_OF_A_STAY) > 1)
    if changing.height:
        raise UserError(
            f"{path}: the static column {changing[0, 'concept']} differs between one person's "
            "rows. Read it under `values` in an events file, where it has a time."
        )
    is_first = pl.struct(*_OF_A_STAY).is_first_distinct()
    return rows.with_columns(problem=pl.when(~is_first).then(pl.lit("repeated")))


def _timed(rows: pl.DataFrame, time_unit: str | None) -> pl.DataFrame:
    if "time" not in rows:
        return rows.with_columns(time=None, known_at=None, is_static=True, has_clock=True)
    time, known_at = (
        times.earliest(pl.col("time")),
        pl.col("known_at" if "known_at" in rows else "time"),
    )
    return rows.with_columns(
        time=time,
        known_at=pl.when(known_at.is_not_null()).then(pl.max_horizontal(time, known_at)),
        is_static=False,
        has_clock=times.has_clock(known_at) | (time_unit in ("minutes", "hours")),
    )


@dataclass
class _ConceptNames:
    first_names: dict[str, str] = field(default_factory=dict)
    """By concept: the first name in the files that gave it."""

    def of(self, written: pl.Series, rename: dict[str, str]) -> pl.Series:
        renamed = {_loosely(name): concept for name, concept in rename.items()}
        concepts = {}
        for name in written.drop_nulls().unique().sort():
            given = rename.get(name) or renamed.get(_loosely(name))
            concept = concepts[name] = concept_name(given or name)
            if not given and _loosely(
                first := self.first_names.setdefault(concept, name)
            ) != _loosely(name):
                raise UserError(
                    f"The names {first!r} and {name!r} would both become the concept {concept}. "
                    f'Give each its own in the file\'s settings: rename = {{ "{name}" = "..." }}.'
                )
        named = {name: concept or None for name, concept in concepts.items()}
        return written.replace_strict(named, default=None, return_dtype=pl.String)


@lru_cache(maxsize=MOST_CONCEPTS)
def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).lower())


class _People:
    def __init__(self, staged: pl.DataFrame) -> None:
        stays = staged.select(pl.col("subject_id").cast(pl.String), "stay_id", since="intime")
        self.stay_ids = stays.unique("subject_id", keep="first").drop("since")
        later = stays.filter(~pl.col("subject_id").is_first_distinct())
        self.later_stays = later.rename({"stay_id": "later"}).sort("since")
        self.matched = self.unmatched = 0

    @cached_property
    def normal_ids(self) -> pl.Series:
        return self.stay_ids.select(_normal(pl.col("subject_id"))).to_series()

    def placed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Each in the person's latest stay that had begun by then, or else in their first."""
        rows = rows.join(self.stay_ids, on="subject_id", how="left", maintain_order="left")
        time = next((name for name in ("time", "intime") if name in rows), None)
        if self.later_stays.is_empty() or not time:
            return rows
        timed = rows.with_columns(since=times.earliest(pl.col(time)).fill_null(datetime.min))
        timed = timed.with_row_index().sort("since")
        timed = timed.join_asof(
            self.later_stays, on="since", by="subject_id", check_sortedness=False
        )
        return timed.sort("index").with_columns(stay_id=pl.coalesce("later", "stay_id"))[
            rows.columns
        ]

    def checked(self, path: Path, rows: pl.DataFrame) -> pl.DataFrame:
        if not rows["stay_id"].has_nulls():
            self.matched += rows.height
            return rows
        strangers = rows.filter(pl.col("stay_id").is_null())
        self.unmatched += strangers.height
        self.matched += rows.height - strangers.height
        ids = strangers.select(_normal(pl.col("subject_id").unique())).to_series()
        if alike := ids.is_in(self.normal_ids.implode()).sum():
            raise UserError(
                f"{path}: {alike:,} ids match those of the patients file only without leading "
                "zeros, letter case or punctuation, as 01 and 1 do. A spreadsheet may have changed "
                "them. Write each id the same way in every file."
            )
        no_id = pl.when(pl.col("subject_id").is_null()).then(pl.lit("no id"))
        return rows.with_columns(problem=pl.coalesce(no_id, "problem"))

    def require_a_match(self) -> None:
        if self.unmatched and not self.matched:
            raise UserError(
                "No id in the events is in the patients file. Check which column each file's "
                "`subject_id` names."
            )


def _normal(ids: pl.Expr) -> pl.Expr:
    digits_alone = ids.str.to_lowercase().str.replace_all(r"(^|\D)0+(\d)", "${1}${2}")
    return digits_alone.str.replace_all(r"[\W_]", "")

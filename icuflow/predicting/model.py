"""A loaded bundle, and the scores that it gives."""

import json
import tempfile
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.profiles.profile import Profile
from icuflow.pipeline.settings import listed, require_known
from icuflow.predicting.from_files import read_from_files
from icuflow.predicting.from_memory import MOST_ROWS, MemoryReader
from icuflow.predicting.judging import Verdict, judge
from icuflow.predicting.new_patients import NewPatients
from icuflow.predicting.new_source import (
    NEW,
    NewSource,
    Reading,
    read_mapping,
    readings,
    with_times,
)
from icuflow.store.step import Progress
from icuflow.training.bundle import Bundle
from icuflow.training.bundle_files import damaged
from icuflow.workflow.bundle_migrations import from_format_1
from icuflow.workflow.staleness import why_stale

Mapping = str | Path | dict[str, Any]
_DRIFT = {"concept": pl.String} | dict.fromkeys(
    ["training_coverage", "coverage", "shift"], pl.Float64
)
_READERS_KEPT = 8


@dataclass(frozen=True)
class Scores:
    predictions: pl.DataFrame
    unscored: pl.DataFrame
    """Ids, each with its `reason`."""
    notes: list[str]
    """What the checks found, such as a stale bundle, or inputs that have drifted."""
    drift: pl.DataFrame
    """For age and each input: its coverage, and its median's `shift` in standard deviations."""


class LoadedModel:
    """A snapshot: what happens to the bundle's folder afterwards does not change it."""

    def __init__(self, bundle: Bundle, stale: str | None) -> None:
        self._bundle, self._stale, self._lock = bundle, stale, threading.Lock()
        for part in bundle.parts.values():
            part.contents  # noqa: B018 - it reads the weights and imports the model's code now
        self._representations = {part.representation for part in bundle.parts.values()}
        names = ["definitions", "scaling", *["profile"] * (bundle.format > 1)]
        names += ["imputer"] * bool(self._representations & {"hourly", "history", "daily"})
        self._documents = {name: bundle.document(name) for name in names}
        try:
            if bundle.format == 1:
                manifest = json.loads(bundle.files.get("manifest.json", "{}"))
                self._documents = from_format_1(self._documents | {"manifest": manifest})
            self.profile = Profile.of(self._documents["profile"])
        except KeyError, TypeError, ValueError, AttributeError:
            raise damaged(bundle.folder / "*.json") from None
        self._reader = lru_cache(_READERS_KEPT)(self._new_reader)

    @property
    def is_stale(self) -> bool:
        """Whether it was out of date with its study when it was loaded."""
        return bool(self._stale)

    def predict(
        self,
        kind: str | None = None,
        path: str | Path | None = None,
        time_unit: str | None = None,
        progress: Progress = lambda what, share: None,
        *,
        mapping: Mapping | None = None,
        units: dict[str, str] | None = None,
        anyway: bool = False,
        latest: bool = False,
        times: str | Path | None = None,
    ) -> Scores:
        """`kind`, `path`, `time_unit` and `units` are settings of a source, and `mapping` has any.

        With `anyway`, data unlike the training data are scored too, with the reason in `caution`.
        With `latest`, a model of every hour gives only each stay's last risk. A model of a user's
        own labels needs `times`: a file of `subject_id` and `prediction_time`.
        """
        documents = with_times(self._documents, times)
        given = _source(mapping, units, kind=kind, path=path, time_unit=time_unit)
        with tempfile.TemporaryDirectory(prefix="icuflow-") as folder:

            def read(source: dict[str, Any]) -> tuple[NewSource, NewPatients]:
                new = NewSource.plan(documents, source, Path(tempfile.mkdtemp(dir=folder)), anyway)
                return new, read_from_files(new, progress)

            scores = self._score(readings(self._documents, given, bool(mapping)), read, anyway)
        return _latest(scores) if latest else scores

    def predict_frames(
        self,
        events: Any,
        patients: Any,
        units: dict[str, str] | None = None,
        *,
        time_unit: str | None = None,
        mapping: Mapping | None = None,
        anyway: bool = False,
        latest: bool = False,
        times: str | Path | None = None,
    ) -> Scores:
        """As `predict`, with Polars or pandas frames in the place of a table's two files."""
        documents = with_times(self._documents, times)
        frames = {
            "events": _as_polars("events", events),
            "patients": _as_polars("patients", patients),
        }
        given = _source(mapping, units, kind="table", path="frames", time_unit=time_unit)
        with ExitStack() as stack:

            def read(source: dict[str, Any]) -> tuple[NewSource, NewPatients]:
                source, is_small = _of_frames(source), max(map(len, frames.values())) <= MOST_ROWS
                is_small = is_small and not times
                if reader := is_small and self._reader(json.dumps(source, default=str), anyway):
                    return reader.new, reader.read(
                        **frames, needs_grid=bool(self._representations & {"hourly", "history"})
                    )
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="icuflow-")))
                new = NewSource.plan(documents, source | {"path": folder}, folder, anyway)
                for name, rows in frames.items():
                    rows.write_parquet(folder / f"{name}.parquet")
                return new, read_from_files(new, lambda what, share: None)

            scores = self._score(readings(self._documents, given, bool(mapping)), read, anyway)
        return _latest(scores) if latest else scores

    def _new_reader(self, source: str, anyway: bool) -> MemoryReader | None:
        new = NewSource.plan(self._documents, json.loads(source), Path("unused"), anyway)
        return MemoryReader.of(new, self._documents)

    def _score(
        self,
        ways: list[Reading],
        read: Callable[[dict[str, Any]], tuple[NewSource, NewPatients]],
        anyway: bool,
    ) -> Scores:
        """By the first way that fits."""
        mistakes: list[str] = []
        with self._lock:
            for way in ways:
                try:
                    new, patients = read(way.source)
                    verdict = judge(self.profile, new, way, patients)
                except UserError as error:
                    mistakes.append(str(error).replace(f"sources.{NEW}.", ""))
                    continue
                if verdict.doubts_assumed_units:
                    mistakes.append("its units do not suit the values.")
                    continue
                if verdict.refusals and not anyway:
                    raise verdict.error
                return self._scores(new, patients, verdict, anyway, _how_read(way, mistakes))
        if mistakes[0] == mistakes[-1]:
            raise UserError(mistakes[0])
        raise UserError(
            f"{mistakes[-1]}\nThe maker's own mapping does not fit either: {mistakes[0]}"
        )

    def _scores(
        self,
        new: NewSource,
        patients: NewPatients,
        verdict: Verdict,
        anyway: bool,
        notes: list[str],
    ) -> Scores:
        task, examples, unscored = new.task, patients.examples, patients.excluded
        keys = examples.select(*dict.fromkeys([*task.ID_COLUMNS, *task.MOMENT]))
        rows = task.OUTCOME.scorer.predict(self._bundle, patients.tensors, keys.height)
        predictions = keys[rows["row"]].hstack(rows.drop("row"))
        reasons = pl.Series("reason", verdict.reasons, pl.String)
        if anyway:
            cautions = [" ".join([*verdict.refusals, x or ""]).strip() or None for x in reasons]
            predictions = predictions.with_columns(
                caution=pl.Series(cautions, dtype=pl.String)[rows["row"]]
            )
        elif reasons.count():
            predictions = predictions.filter(reasons[rows["row"]].is_null())
            left_out = keys.with_columns(reasons).drop_nulls("reason").select(unscored.columns)
            unscored = pl.concat([unscored, left_out.unique(maintain_order=True)])
        notes = [*filter(None, [self._stale]), *notes, *verdict.refusals, *verdict.comparison.notes]
        drift = pl.DataFrame(verdict.comparison.drift, _DRIFT)
        return Scores(predictions, unscored.sort(pl.all()), notes + patients.notes, drift)


def load_model(bundle: str | Path, device: str = "cpu") -> LoadedModel:
    """From a folder in a workspace's `tasks/TASK/models/`, or a copy. It warns if that is stale."""
    require_known("device", [device], ["auto", "cpu", "cuda"])
    loaded = Bundle.read(Path(bundle), device)
    if stale := why_stale(Path(bundle)):
        warnings.warn(f"{bundle}: {stale}", stacklevel=2)
    return LoadedModel(loaded, stale)


def _latest(scores: Scores) -> Scores:
    if "hour" not in scores.predictions:
        raise UserError("latest: this model does not predict at every hour.")
    is_last = pl.col("hour") == pl.col("hour").max().over("stay_id")
    return replace(scores, predictions=scores.predictions.filter(is_last))


def _source(
    mapping: Mapping | None, units: dict[str, str] | None, **settings: Any
) -> dict[str, Any]:
    source = read_mapping(mapping or {}) | {name: x for name, x in settings.items() if x}
    return source | {"units": {**source.get("units", {}), **units}} if units else source


def _of_frames(source: dict[str, Any]) -> dict[str, Any]:
    """Whatever its files were called."""
    files = listed(source.get("events", {}))
    if len(files) > 1:
        raise UserError("events: lists several files, but there is one frame of events.")
    named = {"id_from_file_name": False, "encoding": None}
    return source | {
        "patients": source.get("patients", {}) | named | {"file": "patients"},
        "events": files[0] | named | {"file": "events"},
    }


def _as_polars(name: str, frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    if not hasattr(frame, "iloc"):
        raise UserError(f"{name} must be a Polars or pandas frame, not {type(frame).__name__}.")
    # A column of objects may mix numbers with text such as "<0.01".
    as_text = {column: "string" for column, kind in frame.dtypes.items() if kind == "object"}
    return pl.from_pandas(
        frame.astype(as_text) if as_text else frame, include_index=any(frame.index.names)
    )


def _how_read(way: Reading, mistakes: list[str]) -> list[str]:
    if way.is_makers:
        units = ", ".join(f"{x} in {way.source['units'][x]}" for x in sorted(way.assumed_units))
        return ["The data were read as the maker's were" + f", with {units}" * bool(units) + "."]
    return [
        f"The usual names were used. The maker's mapping does not fit: {x}" for x in mistakes[:1]
    ]

"""Reads new patients from raw files, by running the task's steps in a workspace of their own."""

from functools import cache
from pathlib import Path

import polars as pl

from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.sources.own_concepts import Units
from icuflow.predicting.new_patients import NewPatients
from icuflow.predicting.new_source import NEW, NewSource
from icuflow.store.builder import Builder
from icuflow.store.step import Progress, Step, with_ancestors
from icuflow.store.workspace import Workspace


def read_from_files(new: NewSource, progress: Progress) -> NewPatients:
    prepared, workspace = new.prepared, Workspace(new.study.workspace)
    workspace.create()
    builder = Builder(workspace, new.study.resources)
    notes: list[str] = []

    def built(target: Step) -> Path:
        steps = with_ancestors([target])
        workspace.prepare(steps)
        for step in steps:
            progress(name := step.name.rpartition("/")[2], 0)
            if builder.bring_up_to_date(step, lambda _, share: progress(name, share)):
                notes.extend(f"{name}: {note}" for note in workspace.manifest(step).summary.notes)
        return workspace.path(target)

    @cache
    def tensors(representation: str) -> TensorFile:
        return TensorFile(built(prepared.tensors[NEW][representation]), representation)

    def selected() -> set[int] | None:
        step = prepared.selection
        return set(pl.read_parquet(built(step), glob=False)["stay_id"]) if step else None

    examples = built(prepared.examples[NEW])
    return NewPatients(
        pl.read_parquet(examples, glob=False),
        _excluded(examples, built(new.source.tables["patients"]), new.task.NO_CANDIDATE),
        pl.scan_parquet(built(prepared.values[NEW]), glob=False),
        Units.beside(built(new.source.tables["events"])),
        tensors,
        notes,
        selected,
    )


def _excluded(examples: Path, patients: Path, no_candidate: str | None) -> pl.DataFrame:
    """Stays; or for a task about people, those with no example at all, and their latest reason."""
    excluded = pl.read_parquet(examples.with_name("excluded.parquet"), glob=False)
    if no_candidate is None:
        return excluded
    everyone, scored = (
        pl.read_parquet(file, columns=["subject_id"], glob=False) for file in (patients, examples)
    )
    reasons = excluded.group_by("subject_id").agg(pl.col("reason").last())
    unscored = everyone.join(scored, "subject_id", "anti").join(reasons, "subject_id", "left")
    return unscored.with_columns(pl.col("reason").fill_null(no_candidate))

"""Scores new patients from raw files with a bundle alone, by the steps that made its own inputs."""

import tempfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from icuflow.errors import UserError
from icuflow.files import write_json
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.settings import explain
from icuflow.store.builder import Builder
from icuflow.store.step import Progress, RawTable, Step, call, with_ancestors
from icuflow.store.wiring import unimported
from icuflow.store.workspace import Workspace
from icuflow.training.bundle import Bundle
from icuflow.workflow.bundle_migrations import from_format_1
from icuflow.workflow.sources import plan_source
from icuflow.workflow.study import Study
from icuflow.workflow.tasks import task_planner

with unimported():
    from icuflow.store.file_steps import copy_raw_file


@dataclass(frozen=True)
class Scores:
    predictions: pl.DataFrame
    unscored: pl.DataFrame
    """Ids, each with its `reason`."""
    notes: list[str]
    """What the checks found in the files, such as a concept that nobody has."""


class LoadedModel:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._documents = bundle, bundle.preprocessing()
        if bundle.format == 1:
            self._documents = from_format_1(self._documents)

    def predict(
        self,
        kind: str,
        path: str | Path,
        time_unit: str | None = None,
        progress: Progress = lambda what, share: None,
    ) -> Scores:
        """`kind`, `path` and `time_unit` are those of a source in a study file."""
        with tempfile.TemporaryDirectory(prefix="icuflow-") as folder:
            study = self._study(Path(folder), {"kind": kind, "path": path}, time_unit)
            task, source = study.tasks["task"], plan_source(study, "new", has_labels=False)
            planner = task_planner(study, "task", [source], self._preprocessing(Path(folder)))
            prepared, workspace = task.prepare(planner), Workspace(study.workspace)
            workspace.create()
            builder = Builder(workspace, study.resources)
            notes: list[str] = []

            def built(target: Step) -> Path:
                steps = with_ancestors([target])
                workspace.prepare(steps)
                for step in steps:
                    progress(name := step.name.rpartition("/")[2], 0)
                    if builder.bring_up_to_date(step, lambda _, x: progress(name, x)):
                        notes.extend(f"{name}: {n}" for n in workspace.manifest(step).summary.notes)
                return workspace.path(target)

            @cache
            def tensors(representation: str) -> TensorFile:
                return TensorFile(built(prepared.tensors["new"][representation]), representation)

            examples = built(prepared.examples["new"])
            keys = pl.read_parquet(
                examples, columns=[*dict.fromkeys([*task.ID_COLUMNS, task.MOMENT])], glob=False
            )
            rows = task.OUTCOME.scorer.predict(self._bundle, tensors, keys.height)
            unscored = _unscored(examples, built(source.tables["patients"]), task.NO_CANDIDATE)
            return Scores(keys[rows["row"]].hstack(rows.drop("row")), unscored, notes)

    def _preprocessing(self, folder: Path) -> dict[str, Step]:
        def written(name: str) -> list[Path]:
            if name not in self._documents:
                raise UserError(f"The bundle {self._bundle.folder} lacks {name}.json.")
            if not (path := folder / f"{name}.json").exists():
                write_json(path, self._documents[name])
            return [path]

        return {
            name: Step(
                f"bundled/{name}",
                "features",
                "",
                f"bundled/{name}.json",
                call(copy_raw_file, file=RawTable(f"bundle/{name}", partial(written, name)).files),
            )
            for name in ("scaling", "imputer")
        }

    def _study(self, folder: Path, new: dict[str, Any], time_unit: str | None) -> Study:
        """The bundle's task, with the new files as its external source."""
        saved = self._documents["definitions"]
        if new["kind"] == saved["source"]["kind"]:  # it keeps its mapping of columns or codes
            new = saved["source"] | {"exported_from": None} | new
        fields = {
            "workspace": folder / "work",
            "sources": {
                "trained": saved["source"] | {"path": folder / "absent"},
                "new": new | ({"time_unit": time_unit} if time_unit else {}),
            },
            "tasks": {"task": saved["task"] | {"source": "trained", "external": ["new"]}},
            "concepts": saved["concepts"],
        }
        try:
            return Study.model_validate(fields)
        except ValidationError as error:
            raise UserError(explain(error).replace("sources.new.", "")) from None


def _unscored(examples: Path, patients: Path, no_candidate: str | None) -> pl.DataFrame:
    """Stays; or for a task about people, those with no score at all, and their latest reason."""
    excluded = pl.read_parquet(examples.with_name("excluded.parquet"), glob=False)
    if no_candidate is None:
        return excluded
    everyone, scored = (
        pl.read_parquet(file, columns=["subject_id"], glob=False) for file in (patients, examples)
    )
    reasons = excluded.group_by("subject_id").agg(pl.col("reason").last())
    unscored = everyone.join(scored, on="subject_id", how="anti").join(
        reasons, on="subject_id", how="left"
    )
    return unscored.with_columns(pl.col("reason").fill_null(no_candidate)).sort("subject_id")


def load_model(bundle: str | Path) -> LoadedModel:
    """A folder from a workspace's `tasks/TASK/models/`, or a copy of one."""
    return LoadedModel(Bundle.read(Path(bundle)))

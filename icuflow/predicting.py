"""Scores new patients from raw files with a bundle alone, by the steps that made its own inputs."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError
from scipy.special import expit

from icuflow.errors import UserError
from icuflow.files import write_json
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.settings import explain
from icuflow.pipeline.store.builder import Builder
from icuflow.pipeline.store.step import Progress, RawTable, Step, with_ancestors
from icuflow.pipeline.store.workspace import Workspace
from icuflow.pipeline.study import Study
from icuflow.workflow.bundle import Bundle
from icuflow.workflow.classifier_scores import log_odds
from icuflow.workflow.forecasts import forecast_rows, with_bounds
from icuflow.workflow.plan import prepare, survey
from icuflow.workflow.sources import plan_source
from icuflow.workflow.tasks import TaskPlanner

_NEVER_MEASURED = "never measured while at risk of kidney disease"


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
            planner = TaskPlanner(study, "task", bundled=self._preprocessing(Path(folder)))
            common = plan_source(study, "new", is_scoring=True)
            prepared, workspace = prepare(planner, {"new": common}), Workspace(study.workspace)
            workspace.create()
            builder = Builder(workspace, study)
            notes: list[str] = []

            def built(target: Step) -> Path:
                steps = with_ancestors([target])
                survey(workspace, steps)
                for step in steps:
                    progress(name := step.name.rpartition("/")[2], 0)
                    if builder.bring_up_to_date(step, lambda _, x: progress(name, x)):
                        notes.extend(f"{name}: {n}" for n in workspace.manifest(step).summary.notes)
                return workspace.root / target.output

            @cache
            def tensors(representation: str) -> TensorFile:
                return TensorFile(built(prepared.tensors["new"][representation]), representation)

            cohort = built(prepared.cohorts["new"])
            score = self._risks if self._bundle.family == "classifiers" else self._forecasts
            predictions = score(cohort, tensors)
            return Scores(predictions, _unscored(cohort, built(common["patients"])), notes)

    def _preprocessing(self, folder: Path) -> dict[str, Step]:
        def written(name: str) -> list[Path]:
            if name not in self._documents:
                raise UserError(f"The bundle {self._bundle.folder} lacks {name}.json.")
            if not (path := folder / f"{name}.json").exists():
                write_json(path, self._documents[name])
            return [path]

        return {
            name: Step(
                name=f"bundled/{name}",
                layer="features",
                description="",
                function="icuflow.pipeline.carried:copy_in",
                output=f"bundled/{name}.json",
                inputs={"file": RawTable(f"bundle/{name}", partial(written, name))},
            )
            for name in ("scaling", "imputer")
        }

    def _study(self, folder: Path, new: dict[str, Any], time_unit: str | None) -> Study:
        """The bundle's task, with the new files as its external source."""
        carried = self._documents["definitions"]
        if new["kind"] == carried["source"]["kind"]:  # it keeps its mapping of columns or codes
            new = carried["source"] | {"exported_from": None} | new
        fields = {
            "workspace": folder / "work",
            "sources": {
                "trained": carried["source"] | {"path": folder / "absent"},
                "new": new | ({"time_unit": time_unit} if time_unit else {}),
            },
            "tasks": {"task": carried["task"] | {"source": "trained", "external": ["new"]}},
            "concepts": carried["concepts"],
        }
        try:
            return Study.model_validate(fields)
        except ValidationError as error:
            raise UserError(explain(error).replace("sources.new.", "")) from None

    def _risks(self, cohort: Path, tensors: Callable[[str], TensorFile]) -> pl.DataFrame:
        people = pl.read_parquet(cohort, glob=False)
        risks = np.empty(0)
        if people.height:
            risks = expit(log_odds(self._bundle, lambda kind: tensors(kind).all.inputs))
        keys = pl.selectors.by_name(
            "subject_id", "stay_id", "predicted_at", "predicted_on", require_all=False
        )
        is_above = risks >= self._bundle.calibration["threshold"]
        return people.select(keys).with_columns(prediction=risks, is_above_threshold=is_above)

    def _forecasts(self, cohort: Path, tensors: Callable[[str], TensorFile]) -> pl.DataFrame:
        origins = pl.read_parquet(cohort.with_name("origins.parquet"), glob=False)
        rows = forecast_rows(self._bundle, tensors("daily"), np.arange(origins.height))
        rows = with_bounds(self._bundle, rows)
        columns = rows["target", "horizon_days", "last_value", "prediction", "low", "high"]
        return origins[rows["row"]].select("subject_id", origin="day").hstack(columns)


def _unscored(cohort: Path, patients: Path) -> pl.DataFrame:
    """Stays; or for a kidney task, people who have no score at all, with their latest reason."""
    excluded = pl.read_parquet(cohort.with_name("excluded.parquet"), glob=False)
    if "stay_id" in excluded:
        return excluded
    everyone, scored = (
        pl.read_parquet(file, columns=["subject_id"], glob=False) for file in (patients, cohort)
    )
    reasons = excluded.group_by("subject_id").agg(pl.col("reason").last())
    unscored = everyone.join(scored, on="subject_id", how="anti").join(
        reasons, on="subject_id", how="left"
    )
    return unscored.with_columns(pl.col("reason").fill_null(_NEVER_MEASURED)).sort("subject_id")


def load_model(bundle: str | Path) -> LoadedModel:
    """A folder from a workspace's `tasks/TASK/models/`, or a copy of one."""
    return LoadedModel(Bundle.read(Path(bundle)))

"""Writes a task's source in the exchange format MEDS."""

import tempfile
from pathlib import Path

from icuflow.errors import UserError
from icuflow.pipeline.meds_export import write_meds
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.store.builder import Builder
from icuflow.pipeline.store.step import Progress
from icuflow.pipeline.store.workspace import Workspace
from icuflow.workflow.plan import Plan, require_current


def export(
    study: str | Path,
    out: str | Path,
    task: str | None = None,
    source: str | None = None,
    progress: Progress = lambda what, share: None,
) -> int:
    """By default, the one task's training source. Returns the number of people."""
    plan, out = Plan.load(Path(study)), Path(out).resolve()
    task = plan.task_named(task)
    source = source or plan.study.tasks[task].source
    require_known("source", [source], plan.study.tasks[task].sources)
    if out.is_file() or any(out.glob("*")):
        raise UserError(f"{out} is not empty. Name a new folder.")
    common, cohort = plan.sources[source], plan.tasks[task].prepared.cohorts[source]
    workspace = Workspace(plan.study.workspace)
    require_current(workspace, [*common.values(), cohort], f"icuflow run {study} --until cohort")
    tables = {name: workspace.root / step.output for name, step in common.items()}
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        workspace.locked(on_wait=lambda: progress("waiting for a run to end", 0)),
        tempfile.TemporaryDirectory(prefix=".icuflow-", dir=out.parent) as folder,
    ):
        draft = Path(folder) / "draft"
        draft.mkdir(mode=0o700)  # these are patients' rows
        (draft / ".gitignore").write_text("*\n")
        build = Builder(workspace, plan.study).build_into(
            draft, Path(folder), Path(folder), progress
        )
        kind = plan.study.sources[source].origin
        people = write_meds(build, tables, workspace.root / cohort.output, source, kind)
        draft.replace(out)
    return people

"""Writes a task's source in the exchange format MEDS."""

import tempfile
from pathlib import Path

from icuflow.errors import UserError
from icuflow.pipeline.meds_export import write_meds
from icuflow.pipeline.settings import require_known
from icuflow.store.step import Build, Progress
from icuflow.workflow.plan import Plan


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
    planned, models = plan.sources[source], plan.tasks[task]
    partition, workspace = models.prepared.partitions[source], plan.workspace()
    workspace.require_current(
        [*planned.tables.values(), partition], f"icuflow run {study} --until cohort"
    )
    tables = {name: workspace.path(step) for name, step in planned.tables.items()}
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        workspace.locked(on_wait=lambda: progress("waiting for a run to end", 0)),
        tempfile.TemporaryDirectory(prefix=".icuflow-", dir=out.parent) as folder,
    ):
        draft = Path(folder) / "draft"
        draft.mkdir(mode=0o700)  # these are patients' rows
        (draft / ".gitignore").write_text("*\n")
        resources, scratch = vars(plan.study.resources), Path(folder)
        build = Build(**resources, out=draft, scratch=scratch, resume=scratch, progress=progress)
        labels = models.task.OUTCOME.meds_labels(workspace.path(models.prepared.examples[source]))
        cohort = workspace.path(partition).with_stem("cohort")
        people = write_meds(build, tables, cohort, labels, source, planned.settings.origin)
        draft.replace(out)
    return people

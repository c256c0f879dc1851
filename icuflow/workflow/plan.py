"""All the steps of a study."""

import os
from dataclasses import dataclass
from pathlib import Path

from icuflow.errors import UserError
from icuflow.pipeline.settings import require_known
from icuflow.store.step import Step, with_ancestors
from icuflow.store.workspace import Workspace
from icuflow.tasks.planner import PlannedSource
from icuflow.workflow.modelling import ModelPlanner
from icuflow.workflow.reporting import plan_report
from icuflow.workflow.sources import plan_source
from icuflow.workflow.study import Study, load_study
from icuflow.workflow.tasks import plan_definitions, task_planner

LAYERS = ("staged", "sources", "cohort", "features", "models", "results")


@dataclass(frozen=True)
class Plan:
    file: Path
    study: Study
    steps: list[Step]
    """Parents first."""
    sources: dict[str, PlannedSource]
    tasks: dict[str, ModelPlanner]

    @classmethod
    def load(cls, study_file: Path) -> Plan:
        study = load_study(study_file)
        sources = {name: plan_source(study, name) for name in study.sources}
        steps = [step for source in sources.values() for step in source.tables.values()]
        tasks = {}
        for name, task in study.tasks.items():
            planner = task_planner(study, name, [sources[source] for source in task.sources])
            models = tasks[name] = ModelPlanner(task, planner, task.prepare(planner), study.folder)
            models.plan(plan_definitions(study, planner))
            steps += [*models.prepared.for_users, plan_report(models, study.comparators_of(name))]
        return cls(study_file.resolve(), study, with_ancestors(steps), sources, tasks)

    def workspace(self) -> Workspace:
        """Unless another study file, which still names it, has run there."""
        workspace = Workspace(self.study.workspace)
        owner = (workspace.root / workspace.about.get("study", self.file)).resolve()
        if owner != self.file and owner.exists() and _names(owner, workspace):
            raise UserError(
                f"{workspace.root} holds the outputs of {owner}. Give {self.file.name} its own, "
                f'with workspace = "work-{self.file.stem}" at its top.'
            )
        return workspace

    def claim_workspace(self) -> Workspace:
        """The study's path is relative, so that the two can be moved or copied together."""
        workspace = self.workspace()
        study = os.path.relpath(self.file, workspace.root)
        workspace.create(study=study, last_run_in=str(workspace.root))
        return workspace

    def step_named(self, name: str) -> Step:
        """By its whole name, or by an end of it that no other has."""
        found = [step for step in self.steps if f"/{step.name}".endswith(f"/{name.strip('/')}")]
        require_known("force", [name] * (not found), (step.name for step in self.steps))
        if len(found) > 1:
            raise UserError(f"force: name one of {', '.join(step.name for step in found)}.")
        return found[0]

    def task_named(self, task: str | None) -> str:
        """By default, the only one."""
        if task is None and len(self.tasks) != 1:
            raise UserError(f"Name a task. The study has: {', '.join(self.tasks) or 'none'}.")
        task = task or next(iter(self.tasks))
        require_known("task", [task], self.tasks)
        return task

    def select(self, task: str | None = None, until: str | None = None) -> list[Step]:
        steps = self.steps
        if task:
            require_known("task", [task], self.study.tasks)
            steps = with_ancestors(s for s in steps if s.name.startswith(f"tasks/{task}/"))
        require_known("until", [until or LAYERS[-1]], LAYERS)
        layers = LAYERS[: LAYERS.index(until or LAYERS[-1]) + 1]
        return [step for step in steps if step.layer in layers]


def _names(study_file: Path, workspace: Workspace) -> bool:
    try:
        return load_study(study_file).workspace == workspace.root
    except UserError:  # someone is editing it
        return True

"""All the steps of a study."""

from dataclasses import dataclass
from pathlib import Path

from icuflow.errors import UserError
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.store.step import Step, raw_tables, with_ancestors
from icuflow.pipeline.store.workspace import Status, Workspace
from icuflow.pipeline.study import Study, load_study
from icuflow.workflow.kidney import prepare_failure, prepare_forecast
from icuflow.workflow.modelling import ModelPlanner
from icuflow.workflow.mortality import prepare_mortality
from icuflow.workflow.reporting import plan_report
from icuflow.workflow.sources import plan_source
from icuflow.workflow.tasks import Prepared, TaskPlanner

LAYERS = ("staged", "sources", "cohort", "features", "models", "results")


@dataclass(frozen=True)
class Plan:
    study: Study
    steps: list[Step]
    """Parents first."""
    sources: dict[str, dict[str, Step]]
    """Each source's common tables."""
    tasks: dict[str, ModelPlanner]

    @classmethod
    def load(cls, study_file: Path) -> Plan:
        study = load_study(study_file)
        sources = {name: plan_source(study, name) for name in study.sources}
        steps = [step for source in sources.values() for step in source.values()]
        tasks = {}
        for name in study.tasks:
            planner = TaskPlanner(study, name)
            models = tasks[name] = ModelPlanner(planner, prepare(planner, sources))
            models.plan()
            for made in models.prepared.tensors.values():
                # Users load the others. Summary features are made only if a model takes them.
                steps += [step for kind, step in made.items() if kind != "summary"]
            steps.append(plan_report(models, sources))
        return cls(study, with_ancestors(steps), sources, tasks)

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


def prepare(planner: TaskPlanner, sources: dict[str, dict[str, Step]]) -> Prepared:
    task = planner.task
    if task.kind == "icu-mortality":
        return prepare_mortality(planner, task, sources)
    if task.kind == "kidney-forecast":
        return prepare_forecast(planner, task, sources)
    return prepare_failure(planner, task, sources)


def require_current(workspace: Workspace, steps: list[Step], advice: str) -> None:
    statuses = workspace.survey(with_ancestors(steps))
    for step in steps:
        if not statuses[step].is_current:
            raise UserError(f"{step.output} is out of date. Run: {advice}")


def survey(workspace: Workspace, steps: list[Step]) -> dict[Step, Status]:
    """Each step's status. A missing file or a bad setting is raised now, before any work."""
    for table in raw_tables(steps):
        table.locate()
    statuses = workspace.survey(steps)
    for step, status in statuses.items():
        if step.validate and status.state == "will run":
            step.validate()
    return statuses

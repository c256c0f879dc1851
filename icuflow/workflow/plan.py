"""All the steps of a study."""

from dataclasses import dataclass
from pathlib import Path

from icuflow.errors import UserError
from icuflow.pipeline.settings import require_known
from icuflow.store.step import Step, with_ancestors
from icuflow.tasks.planner import PlannedSource
from icuflow.workflow.modelling import ModelPlanner
from icuflow.workflow.reporting import plan_report
from icuflow.workflow.sources import plan_source
from icuflow.workflow.study import Study, load_study
from icuflow.workflow.tasks import plan_definitions, task_planner

LAYERS = ("staged", "sources", "cohort", "features", "models", "results")


@dataclass(frozen=True)
class Plan:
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
            steps += [*models.prepared.for_users, plan_report(models)]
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

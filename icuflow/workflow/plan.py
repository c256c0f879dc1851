"""All the steps of a study."""

from dataclasses import dataclass
from pathlib import Path

from icuflow.pipeline.settings import require_known
from icuflow.pipeline.store.step import Step, raw_tables, with_ancestors
from icuflow.pipeline.store.workspace import Status, Workspace
from icuflow.pipeline.study import Study, load_study
from icuflow.workflow.kidney import plan_failure, plan_forecast
from icuflow.workflow.mortality import plan_mortality
from icuflow.workflow.sources import plan_source
from icuflow.workflow.tasks import TaskPlanner

LAYERS = ("staged", "sources", "cohort", "features", "models", "results")


@dataclass(frozen=True)
class Plan:
    study: Study
    steps: list[Step]
    """Parents first."""

    @classmethod
    def load(cls, study_file: Path) -> "Plan":
        study = load_study(study_file)
        sources = {name: plan_source(study, name) for name in study.sources}
        steps = [step for source in sources.values() for step in source.values()]
        for name, task in study.tasks.items():
            planner = TaskPlanner(study, name)
            if task.kind == "icu-mortality":
                steps += plan_mortality(planner, task, sources)
            elif task.kind == "kidney-forecast":
                steps += plan_forecast(planner, task, sources)
            else:
                steps += plan_failure(planner, task, sources)
        return cls(study, with_ancestors(steps))

    def select(self, task: str | None = None, until: str | None = None) -> list[Step]:
        steps = self.steps
        if task:
            require_known("task", [task], self.study.tasks)
            steps = with_ancestors(s for s in steps if s.name.startswith(f"tasks/{task}/"))
        require_known("until", [until or LAYERS[-1]], LAYERS)
        layers = LAYERS[: LAYERS.index(until or LAYERS[-1]) + 1]
        return [step for step in steps if step.layer in layers]


def survey(workspace: Workspace, steps: list[Step]) -> dict[Step, Status]:
    """Each step's status. A missing file or a bad setting is raised now, before any work."""
    for table in raw_tables(steps):
        table.locate()
    statuses = workspace.survey(steps)
    for step, status in statuses.items():
        if step.validate and status.state == "will run":
            step.validate()
    return statuses

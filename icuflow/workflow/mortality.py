"""The steps of an `icu-mortality` task."""

from icuflow.pipeline.store.step import Step
from icuflow.pipeline.study import MortalityTask
from icuflow.workflow.classification import plan_classification
from icuflow.workflow.tasks import TaskPlanner


def plan_mortality(
    planner: TaskPlanner, task: MortalityTask, sources: dict[str, dict[str, Step]]
) -> list[Step]:
    tables = {}
    for source in task.sources:
        common = sources[source]
        cohort = planner.cohort_step(
            source,
            "People at their first ICU stay, alive and in the unit when the window ends.",
            {"window_hours": task.window_hours, "min_age": planner.min_age(source)},
            function="icuflow.pipeline.cohort:build_mortality_cohort",
            inputs={"patients": common["patients"], "stays": common["stays"]},
            sql=("cohorts/icu_mortality", "cohorts/split"),
        )
        observations = planner.step(
            f"{source}/observations.parquet",
            "Each value measured in a stay's window and known when it ended.",
            function="icuflow.pipeline.features.observations:build_observations",
            inputs={"events": common["events"], "cohort": cohort},
            settings=planner.choice,
            sql=("features/observations", "macros"),
            checks=("concepts_are_observed",),
        )
        tables[source] = {"cohort": cohort, "observations": observations}
    question = f"Death in hospital, predicted at hour {task.window_hours} of the first ICU stay"
    return plan_classification(planner, tables, task.window_hours, "hour", question)

"""What the kidney tasks have in common."""

from icuflow.pipeline import schemas
from icuflow.store.step import LITTLE, Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.planner import PlannedSource, TaskPlanner

with unimported():
    from icuflow.pipeline.features.daily_table import build_daily_table
    from icuflow.store.file_steps import copy_output

CONCEPTS = (
    *("creatinine", "egfr", "bun", "potassium", "sodium", "chloride", "bicarbonate", "anion_gap"),
    *("calcium", "phosphate", "albumin", "glucose", "hemoglobin", "wbc", "platelets"),
    *("heart_rate", "systolic_cuff", "diastolic_cuff", "weight"),
)
COHORT = ", who had chronic kidney disease or were at risk of it"
NO_CANDIDATE = "never measured while at risk of kidney disease"


def has_diagnoses(source: PlannedSource) -> bool:
    """If not, the source is a cohort that someone has chosen already."""
    return "diagnoses" in source.settings.traits.needs


def flags(planner: TaskPlanner) -> list[str]:
    """The conditions that are inputs."""
    return planner.conditions if "diagnoses" in planner.trained_on.traits.needs else []


def daily_table(planner: TaskPlanner, source: PlannedSource, other_aggregate: str) -> Step:
    tables = {name: source.tables[name] for name in ("events", "patients", "stays", "conditions")}
    does = call(
        build_daily_table,
        tables=paths(tables),
        choice=planner.choice(source),
        aggregates=planner.aggregates,
        other_aggregate=other_aggregate,
        needs_diagnosis=has_diagnoses(source),
    )
    return source.shared(
        "daily",
        "One value per person, day and concept, under the day on which it became known.",
        does,
        schemas.DAILY,
        sql=("features/daily", "macros"),
        checks=("concepts_are_observed",),
    )


def copy_for_users(planner: TaskPlanner, path: str, original: Step) -> Step:
    description = f"A copy of `{original.output}`, under the name that the manual gives."
    does = call(copy_output, original=original.path)
    return planner.step(path, description, does, layer="cohort", needs=LITTLE)

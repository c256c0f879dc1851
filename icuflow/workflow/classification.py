"""The steps of a classification task, from its cohorts and observations onward."""

from icuflow.pipeline.store.step import Step
from icuflow.workflow.modelling import ModelPlanner
from icuflow.workflow.tasks import TaskPlanner

_FEATURES = "icuflow.pipeline.features"


def plan_classification(
    planner: TaskPlanner, tables: dict[str, dict[str, Step]], steps: int, unit: str, question: str
) -> list[Step]:
    """`tables` has each source's `cohort` and `observations`. The unit is "hour" or "visit"."""
    stem, size = {"hour": "hourly", "visit": "visits"}[unit], {"steps": steps}
    grids = {
        source: planner.step(
            f"{source}/{stem}.parquet",
            f"A row for each {unit}, in clinical units, empty where nothing was measured.",
            function=f"{_FEATURES}.hourly_table:build_hourly_table",
            inputs=given,
            settings={"aggregates": planner.aggregates, "unit": unit, **size},
            sql=("features/hourly", "macros"),
        )
        for source, given in tables.items()
    }
    training = planner.task.source
    scaling = planner.step(
        "preprocessing/scaling.json",
        "Winsorising bounds, means and deviations of the training patients.",
        function=f"{_FEATURES}.scaling:fit_scaling",
        inputs={**tables[training], "hourly": grids[training]},
    )
    imputer = planner.step(
        "preprocessing/imputer.json",
        "MICE models, fitted on the training patients.",
        function=f"{_FEATURES}.hourly:fit_imputer",
        inputs={
            "cohort": tables[training]["cohort"],
            "hourly": grids[training],
            "scaling": scaling,
        },
        settings={"summed": planner.summed},
    )
    fitted = {"scaling": scaling, "imputer": imputer}
    tensors = {
        source: {
            "hourly": planner.step(
                f"{source}/{stem}.pt",
                f"Z-scores, carried forward then imputed, with masks and {unit}s since seen.",
                name=f"{source}/{stem}_tensors",
                function=f"{_FEATURES}.hourly:build_hourly_tensors",
                inputs={"cohort": given["cohort"], "hourly": grids[source], **fitted},
                settings={"summed": planner.summed, **size},
            ),
            "graphs": planner.step(
                f"{source}/graphs.pt",
                "CT-HEG graphs: a node per variable and an edge per observation.",
                function=f"{_FEATURES}.graphs:build_graphs",
                inputs={**given, "scaling": scaling},
                settings={"labs": planner.labs, **size},
            ),
            "summary": planner.step(
                f"{source}/summary.pt",
                "Statistics of each variable over the window.",
                function=f"{_FEATURES}.summary:build_summary",
                inputs={**given, "scaling": scaling},
                settings={"summed": planner.summed, **size},
            ),
        }
        for source, given in tables.items()
    }
    cohorts = {source: given["cohort"] for source, given in tables.items()}
    report = ModelPlanner(planner, "classifiers", tensors, fitted, cohorts).report(question)
    # Summary features are made only if a model takes them.
    return [*(made[kind] for made in tensors.values() for kind in ("hourly", "graphs")), report]

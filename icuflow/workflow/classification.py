"""The steps of a classification task, from its cohorts and observations to its tensors."""

from icuflow.pipeline.store.step import Step
from icuflow.workflow.tasks import Prepared, TaskPlanner

_FEATURES = "icuflow.pipeline.features"


def prepare_classification(
    planner: TaskPlanner,
    tables: dict[str, dict[str, Step]],
    question: str,
    folds: bool,
    unit: str,
    length: int,
    width: float = 1,
) -> Prepared:
    """`tables` has each source's `cohort` and `observations`. The window is `length` units long,
    and a step `width`. The unit is "hour" or "visit"."""
    stem, size = {"hour": "hourly", "visit": "visits"}[unit], {"steps": round(length / width)}
    grids = {
        source: planner.step(
            f"{source}/{stem}.parquet",
            f"A row for each {unit}, in clinical units, empty where nothing was measured.",
            function=f"{_FEATURES}.hourly_table:build_hourly_table",
            inputs=given,
            settings={"aggregates": planner.aggregates, "unit": unit, "width": width, **size},
            sql=("features/hourly", "macros"),
        )
        for source, given in tables.items()
    }
    fitted = planner.bundled or _preprocessing(planner, tables, grids, size)
    tensors = {
        source: {
            "hourly": planner.step(
                f"{source}/{stem}.pt",
                f"Z-scores, carried forward then imputed, with masks and {unit}s since seen.",
                name=f"{source}/{stem}_tensors",
                function=f"{_FEATURES}.hourly:build_hourly_tensors",
                inputs={"cohort": given["cohort"], "hourly": grids[source], **fitted},
                settings={"zero_filled": planner.zero_filled, **size},
            ),
            "graphs": planner.step(
                f"{source}/graphs.pt",
                "CT-HEG graphs: a node per variable and an edge per observation.",
                function=f"{_FEATURES}.graphs:build_graphs",
                inputs={**given, "scaling": fitted["scaling"]},
                settings={"labs": planner.labs, "length": length},
            ),
            "summary": planner.step(
                f"{source}/summary.pt",
                "Statistics of each variable over the window.",
                function=f"{_FEATURES}.summary:build_summary",
                inputs={**given, "scaling": fitted["scaling"]},
                settings={"zero_filled": planner.zero_filled, "length": length},
            ),
        }
        for source, given in tables.items()
    }
    cohorts, values = (
        {s: t[name] for s, t in tables.items()} for name in ("cohort", "observations")
    )
    return Prepared("classifiers", question, cohorts, values, tensors, fitted, {"folds": folds})


def _preprocessing(
    planner: TaskPlanner,
    tables: dict[str, dict[str, Step]],
    grids: dict[str, Step],
    size: dict[str, int],
) -> dict[str, Step]:
    training = planner.task.source
    scaling = planner.step(
        "preprocessing/scaling.json",
        "Percentiles, means and deviations of the training patients.",
        function=f"{_FEATURES}.scaling:fit_scaling",
        inputs={**tables[training], "hourly": grids[training]},
        settings={
            "extremes": planner.task.scaling_rule,
            "trusted": getattr(planner.task, "trusted_inputs", ()),
            "may_leak": getattr(planner.task, "cohort", None) == "coi-paper",
        },
        checks=("no_input_gives_the_label_away",),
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
        settings={"zero_filled": planner.zero_filled, **size},
    )
    return {"scaling": scaling, "imputer": imputer}

"""The steps of an `icu-mortality` task, from common tables to representations."""

from typing import Any

from icuflow.pipeline.sources.layout import layout_of
from icuflow.pipeline.store.step import Step
from icuflow.pipeline.study import Study
from icuflow.workflow.modelling import plan_models
from icuflow.workflow.sources import task_concepts

_FEATURES = "icuflow.pipeline.features"


def plan_task(study: Study, name: str, sources: dict[str, dict[str, Step]]) -> list[Step]:
    planner = _Planner(study, name)
    task = planner.task
    tables = {source: planner.tables(source, sources[source]) for source in task.sources}
    fitted = planner.preprocessing(tables[task.source])
    tensors = {source: planner.tensors(source, tables[source], fitted) for source in task.sources}
    cohorts = {source: tables[source]["cohort"] for source in task.sources}
    # Summary features are made only if a model takes them.
    always = [tensors[source][kind] for source in task.sources for kind in ("hourly", "graphs")]
    return always + plan_models(name, task, tensors, fitted, cohorts)


class _Planner:
    def __init__(self, study: Study, name: str) -> None:
        self.study, self.name, self.task = study, name, study.tasks[name]
        self.concepts = {concept: study.concepts[concept] for concept in task_concepts(study, name)}
        self.summed = [
            name for name, concept in self.concepts.items() if concept.aggregate == "sum"
        ]
        self.window = {"window_hours": self.task.window_hours}

    def _step(self, path: str, description: str, name: str = "", **fields: Any) -> Step:
        fields.setdefault("layer", "features")
        return Step(
            name=f"tasks/{self.name}/{name or path.partition('.')[0]}",
            output=f"tasks/{self.name}/{path}",
            description=description,
            **fields,
        )

    def tables(self, source: str, common: dict[str, Step]) -> dict[str, Step]:
        task, is_external = self.task, source != self.task.source
        default_min_age = layout_of(self.study.sources[source].kind).default_min_age
        cohort = self._step(
            f"{source}/cohort.parquet",
            "People at their first ICU stay, alive and in the unit when the window ends.",
            layer="cohort",
            function="icuflow.pipeline.cohort:build_mortality_cohort",
            inputs={"patients": common["patients"], "stays": common["stays"]},
            settings={
                **self.window,
                "min_age": default_min_age if task.min_age is None else task.min_age,
                "test_groups": [] if is_external else sorted(task.test_groups),
                "split_seed": None if is_external else task.split_seed,
            },
            sql=("cohorts/icu_mortality", "cohorts/split"),
            checks=("key_is_unique", "splits_are_disjoint"),
        )
        observations = self._step(
            f"{source}/observations.parquet",
            "Each value measured in a stay's window and known when it ended.",
            function=f"{_FEATURES}.observations:build_observations",
            inputs={"events": common["events"], "cohort": cohort},
            settings={"concepts": list(self.concepts)},
            sql=("features/observations", "macros"),
            checks=("concepts_are_observed",),
        )
        hourly = self._step(
            f"{source}/hourly.parquet",
            "One row per stay and hour, in clinical units, empty where nothing was measured.",
            function=f"{_FEATURES}.hourly_table:build_hourly_table",
            inputs={"cohort": cohort, "observations": observations},
            settings={
                "aggregates": {name: concept.aggregate for name, concept in self.concepts.items()},
                **self.window,
            },
            sql=("features/hourly", "macros"),
        )
        return {"cohort": cohort, "observations": observations, "hourly": hourly}

    def preprocessing(self, tables: dict[str, Step]) -> dict[str, Step]:
        scaling = self._step(
            "preprocessing/scaling.json",
            "Winsorising bounds, means and deviations of the training patients.",
            function=f"{_FEATURES}.scaling:fit_scaling",
            inputs=tables,
            settings={"concepts": list(self.concepts)},
        )
        imputer = self._step(
            "preprocessing/imputer.json",
            "MICE models, fitted on the training patients.",
            function=f"{_FEATURES}.hourly:fit_imputer",
            inputs={"cohort": tables["cohort"], "hourly": tables["hourly"], "scaling": scaling},
            settings={"summed": self.summed},
        )
        return {"scaling": scaling, "imputer": imputer}

    def tensors(
        self, source: str, tables: dict[str, Step], fitted: dict[str, Step]
    ) -> dict[str, Step]:
        from_events = {
            "cohort": tables["cohort"],
            "observations": tables["observations"],
            "scaling": fitted["scaling"],
        }
        labs = [name for name, concept in self.concepts.items() if concept.kind == "lab"]
        return {
            "hourly": self._step(
                f"{source}/hourly.pt",
                "Hourly z-scores, carried forward then imputed, with masks and hours since seen.",
                name=f"{source}/hourly_tensors",
                function=f"{_FEATURES}.hourly:build_hourly_tensors",
                inputs={"cohort": tables["cohort"], "hourly": tables["hourly"], **fitted},
                settings={"summed": self.summed, **self.window},
            ),
            "graphs": self._step(
                f"{source}/graphs.pt",
                "One CT-HEG graph per stay: a node per variable and an edge per observation.",
                function=f"{_FEATURES}.graphs:build_graphs",
                inputs=from_events,
                settings={"labs": labs, **self.window},
            ),
            "summary": self._step(
                f"{source}/summary.pt",
                "Statistics of each variable over the window.",
                function=f"{_FEATURES}.summary:build_summary",
                inputs=from_events,
                settings={"summed": self.summed, **self.window},
            ),
        }

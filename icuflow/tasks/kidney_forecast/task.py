"""The settings and steps of a `kidney-forecast` task."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from icuflow.outcomes.forecast import FORECAST
from icuflow.pipeline import schemas
from icuflow.pipeline.settings import listed
from icuflow.pipeline.step_settings import Wording
from icuflow.store.step import Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks import kidney
from icuflow.tasks.kind import TaskKind
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner
from icuflow.tasks.settings import Days, Names, Share, distinct

with unimported():
    from icuflow.tasks.kidney_forecast.examples import build_origins
    from icuflow.tasks.kidney_forecast.tensors import (
        build_daily_tensors,
        sample_days,
        training_values,
    )


class ForecastTask(TaskKind):
    OUTCOME: ClassVar = FORECAST
    ID_COLUMNS: ClassVar = ("subject_id", "origin")
    MOMENT: ClassVar = ("origin",)
    NO_CANDIDATE: ClassVar = kidney.NO_CANDIDATE
    USUAL_CONCEPTS: ClassVar = kidney.CONCEPTS

    kind: Literal["kidney-forecast"]
    models: Names = Field(("last_value", "lightgbm", "eigen_transformer"), min_length=1)
    targets: Names = Field(("egfr",), min_length=1, max_length=16)
    horizon_days: Annotated[tuple[Days, ...], BeforeValidator(listed), AfterValidator(distinct)] = (
        Field((30, 90, 180), min_length=1, max_length=16)
    )
    history_days: int = Field(180, ge=2, le=1825)
    validation_share: Share = 0.1
    test_share: Share = 0.1
    daily_value: Literal["mean", "last"] = "mean"
    include_dialysis: bool = False
    coverage: float = Field(0.9, ge=0.5, le=0.99)
    experiments: tuple[Literal["ablation", "heads"], ...] = ()

    @property
    def required_concepts(self) -> dict[str, tuple[str, ...]]:
        return {"targets": self.targets}

    @property
    def further_tables(self) -> set[str]:
        return {"conditions"}

    def prepare(self, planner: TaskPlanner) -> Prepared:
        daily = {s.name: kidney.daily_table(planner, s, self.daily_value) for s in planner.sources}
        examples = {s.name: self._origins(planner, s, daily[s.name]) for s in planner.sources}
        partitions = {s.name: planner.partition(s, examples[s.name]) for s in planner.sources}
        first = planner.sources[0].name
        fitted = planner.bundled or planner.preprocessing(
            partitions[first], {"grid": daily[first]}, training_values, sample_days, self.targets
        )
        tensors, for_users = {}, []
        for name, partition in partitions.items():
            step = planner.step(
                f"{name}/daily.pt",
                "One row per measured day, which all the windows that cover it share.",
                call(
                    build_daily_tensors,
                    partition=partition.path,
                    examples=examples[name].path,
                    daily=daily[name].path,
                    scaling=fitted["scaling"].path,
                    imputer=fitted["imputer"].path,
                    history_days=self.history_days,
                    horizon_days=sorted(self.horizon_days),
                    flags=kidney.flags(planner),
                    zero_filled=planner.zero_filled,
                ),
                name=f"{name}/daily_tensors",
            )
            tensors[name] = {"daily": step}
            for_users += [
                step,
                kidney.copy_for_users(planner, f"{name}/daily.parquet", daily[name]),
                kidney.copy_for_users(planner, f"{name}/origins.parquet", partition),
            ]
        return Prepared(
            examples,
            partitions,
            daily,
            tensors,
            fitted,
            calibration_settings={"coverage": self.coverage},
            for_users=for_users,
        )

    def _origins(self, planner: TaskPlanner, source: PlannedSource, daily: Step) -> Step:
        min_age = planner.min_age(source)
        rules = {
            "too_young": f"not known to be {min_age:g} or older (min_age)",
            "not_at_risk": "neither CKD nor a risk factor known yet",
            "on_dialysis": "on dialysis (include_dialysis)",
            "sparse": f"over 30% of the last {self.history_days} days missing (history_days)",
        }
        if source.has_labels:
            rules["no_target"] = "no measurement near any horizon (horizon_days)"
        screening = planner.screening(source, "days with a measured target", self.ID_COLUMNS, rules)
        screening["may_be_empty"] = not planner.trains_on(source)
        parameters = self.model_dump(include={"targets", "history_days", "include_dialysis"})
        parameters |= {
            "min_age": min_age,
            "needs_diagnosis": kidney.has_diagnoses(source),
            "flags": kidney.flags(planner),
        }
        tables = {name: source.tables[name] for name in ("events", "patients", "conditions")}
        return planner.examples(
            source,
            "The forecast origins of people with CKD or at risk, and the targets measured later.",
            call(
                build_origins,
                tables=paths(tables | {"daily": daily}),
                parameters=parameters,
                horizon_days=sorted(self.horizon_days),
                screening=screening,
            ),
            "tasks/kidney_forecast/examples",
            "tasks/kidney_forecast/targets",
            targets=schemas.TARGETS,
        )

    def wording(self) -> Wording:
        days = f"{self.history_days} days"
        return Wording(
            question=f"Forecasts of {', '.join(self.targets)} from {days} of history",
            cohort=kidney.COHORT,
            inputs=f"age, sex and {{variables}} variables over the last {days}",
            warning=None,
        )


KIND = ForecastTask

"""The settings of each kind of task in a study file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, computed_field, model_validator

from icuflow.pipeline.settings import Name, Settings, listed

_COMMON_TABLES = "events|admissions|diagnoses|procedures|medications|conditions|demographics"
# Table 7 of the Chain-of-Influence paper, which adds age and sex. Its share of missing pressures
# is that of the cuff.
_COI_CONCEPTS = (
    *("heart_rate", "systolic_cuff", "diastolic_cuff", "mean_cuff", "respiratory_rate"),
    *("temperature", "spo2", "creatinine", "glucose", "sodium", "potassium", "hematocrit", "wbc"),
)
_MOST_STEPS = 672


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(values)) < len(values):
        raise ValueError("lists a value twice")
    return values


Days = Annotated[int, Field(ge=1, le=10_000)]
Share = Annotated[float, Field(ge=0.01, le=0.49)]
Names = Annotated[tuple[Name, ...], AfterValidator(_distinct)]
Seeds = Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], AfterValidator(_distinct)]


class Span(Settings):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("needs `low` up to `high`, and above 0 with `log`")
        return self


class Search(Settings):
    trials: int = Field(20, ge=1, le=10_000)
    minutes: float | None = Field(None, gt=0)
    space: dict[Name, Annotated[list[bool | int | float | str], Field(min_length=1)] | Span] = {}
    """By default, the grid of the model's paper."""


class Task(Settings):
    source: str
    external: Names = ()
    models: Names = Field(min_length=1)
    settings: dict[Name, dict[str, Any]] = {}
    """By the names in `models`. A `model` among them makes that name a variant of the model."""
    search: dict[Name, Search] = {}
    experiments: tuple[str, ...] = ()
    seeds: Seeds = Field((42, 43, 44, 45, 46), min_length=1, max_length=100)
    validation_share: Share = 0.15
    test_share: Share = 0.15
    test_groups: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()
    split_seed: int = Field(42, ge=0, lt=2**31)
    concepts: Names | None = Field(None, min_length=1)
    exclude_concepts: Names = ()
    min_age: float | None = Field(None, ge=0)
    extremes: Literal["compress", "clip"] | None = None
    """What scaling does past the 1st and 99th percentiles. By default `scaling_rule`."""
    volume_fill: Literal["spread", "zero"] = "spread"
    """Whether a volume covers the steps since the entry before, or those count as zero."""

    @property
    def follows_a_paper(self) -> bool:
        return any(self.settings.get(name, {}).get("preset") == "paper" for name in self.models)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def scaling_rule(self) -> str:
        return self.extremes or ("clip" if self.follows_a_paper else "compress")

    @property
    def chooses_its_split(self) -> bool:
        return bool(self.model_fields_set & {"test_groups", "test_share", "validation_share"})

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source, *self.external)

    @property
    def named_by_label(self) -> set[str]:
        """What the user's SQL for the label quotes, and the task does not ask for as an input."""
        return set()

    @property
    def queried_tables(self) -> set[str]:
        """The common tables that the user's SQL may name, besides `patients` and `stays`."""
        return set()


class ClassificationTask(Task):
    experiments: tuple[Literal["ablation", "imbalance"], ...] = ()
    folds: bool = True
    """Each seed holds out another fold, so that together they learn from all but the test set."""
    trusted_inputs: Names = ()
    """Inputs that may predict the label almost perfectly by themselves."""


class MortalityTask(ClassificationTask):
    kind: Literal["icu-mortality"]
    models: Names = Field(("logistic", "lightgbm", "coi", "chirp", "mtand"), min_length=1)
    window_hours: int = Field(48, ge=1, le=336)
    look_back_hours: float = Field(6, ge=0, le=336)
    bin_hours: float = Field(1, ge=0.25)
    cohort: Literal["in-unit", "coi-paper"] = "in-unit"
    min_stay_hours: int | None = Field(None, ge=0, le=10_000)
    outcome: Literal["hospital", "icu", "30-day"] = "hospital"
    cohort_sql: str | None = None
    label_sql: str | None = None
    unit_type: bool = True

    @model_validator(mode="before")
    @classmethod
    def _expands_the_papers_variables(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("concepts") == "coi-paper":
            return {"unit_type": False, **given, "concepts": _COI_CONCEPTS}
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if abs(self.steps * self.bin_hours - self.window_hours) > 1e-9 or self.steps > _MOST_STEPS:
            raise ValueError(f"bin_hours must divide window_hours into at most {_MOST_STEPS} steps")
        if self.cohort == "coi-paper" and self.min_stay_hours:
            raise ValueError("the cohort 'coi-paper' has no min_stay_hours")
        if self.label_sql and self.outcome != "hospital":
            raise ValueError("give either outcome or label_sql")
        return self

    @property
    def follows_a_paper(self) -> bool:
        return self.cohort == "coi-paper" or super().follows_a_paper

    @property
    def steps(self) -> int:
        return round(self.window_hours / self.bin_hours)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def shortest_stay_hours(self) -> int:
        usual = 0 if self.cohort == "coi-paper" else self.window_hours
        return usual if self.min_stay_hours is None else self.min_stay_hours

    @property
    def named_by_label(self) -> set[str]:
        quoted = set(re.findall(r"'([\w-]+)'", self.label_sql or ""))
        return quoted - {*(self.concepts or ()), *self.trusted_inputs}

    @property
    def queried_tables(self) -> set[str]:
        queries = f"{self.cohort_sql} {self.label_sql}".lower()
        return set(re.findall(rf"\b(?:{_COMMON_TABLES})\b", queries))


class ForecastTask(Task):
    kind: Literal["kidney-forecast"]
    models: Names = Field(("last_value", "lightgbm", "eigen_transformer"), min_length=1)
    targets: Names = Field(("egfr",), min_length=1, max_length=16)
    horizon_days: Annotated[
        tuple[Days, ...], BeforeValidator(listed), AfterValidator(_distinct)
    ] = Field((30, 90, 180), min_length=1, max_length=16)
    history_days: int = Field(180, ge=2, le=1825)
    validation_share: Share = 0.1
    test_share: Share = 0.1
    daily_value: Literal["mean", "last"] = "mean"
    include_dialysis: bool = False
    coverage: float = Field(0.9, ge=0.5, le=0.99)
    experiments: tuple[Literal["ablation", "heads"], ...] = ()


class FailureTask(ClassificationTask):
    kind: Literal["kidney-failure"]
    models: Names = Field(("logistic", "lightgbm", "coi"), min_length=1)
    visits: int = Field(8, ge=1, le=120)
    days_per_visit: Days = 91
    min_visits: int = Field(2, ge=1)
    horizon_days: Days = 730
    low_egfr_is_failure: bool = True


AnyTask = Annotated[MortalityTask | ForecastTask | FailureTask, Field(discriminator="kind")]

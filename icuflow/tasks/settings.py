"""The settings that every kind of task has in a study file."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, computed_field, model_validator

from icuflow.pipeline.settings import Name, Settings


def distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(values)) < len(values):
        raise ValueError("lists a value twice")
    return values


Days = Annotated[int, Field(ge=1, le=10_000)]
Share = Annotated[float, Field(ge=0.01, le=0.49)]
Names = Annotated[tuple[Name, ...], AfterValidator(distinct)]
Seeds = Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], AfterValidator(distinct)]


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


class TaskSettings(Settings):
    kind: str
    source: str
    external: Names = ()
    models: Names = Field(min_length=1)
    """Each kind gives a default."""
    settings: dict[Name, dict[str, Any]] = {}
    """By the names in `models`. A `model` among them makes that name a variant of the model."""
    search: dict[Name, Search] = {}
    experiments: tuple[str, ...] = ()
    seeds: Seeds = Field((42, 43, 44, 45, 46), min_length=1, max_length=100)
    validation_share: Share = 0.15
    test_share: float = Field(0.15, ge=0, le=0.49)
    test_groups: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()
    split_seed: int = Field(42, ge=0, lt=2**31)
    concepts: Names | None = Field(None, min_length=1)
    exclude_concepts: Names = ()
    min_age: float | None = Field(None, ge=0)
    extremes: Literal["compress", "clip"] | None = None
    """What scaling does past the 1st and 99th percentiles. By default `scaling_rule`."""
    volume_fill: Literal["spread", "zero"] = "spread"
    """Whether a volume covers the steps since the entry before, or those count as zero."""

    @model_validator(mode="after")
    def _is_tested(self) -> Self:
        if self.test_share < 0.01 and not (self.test_share == 0 and self.external):
            raise ValueError("test_share must be at least 0.01, or 0 with an `external` source")
        return self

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

"""What a kind of task must say. Each kind is a folder here, whose `task.py` sets `KIND`."""

import importlib
import re
from abc import abstractmethod
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from icuflow.outcomes.outcome import Outcome
from icuflow.pipeline.step_settings import Wording
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner
from icuflow.tasks.settings import TaskSettings


class TaskKind(TaskSettings):
    OUTCOME: ClassVar[Outcome]
    ID_COLUMNS: ClassVar[tuple[str, ...]] = ("subject_id", "stay_id")
    """The columns of its examples that name a prediction to users."""
    MOMENT: ClassVar[tuple[str, ...]] = ("predicted_at",)
    """The columns by which `predict` says when a prediction is made."""
    NO_CANDIDATE: ClassVar[str | None] = None
    """For a task about people: why someone who fell to no rule has no example."""
    USUAL_CONCEPTS: ClassVar[tuple[str, ...] | None] = None
    """The default inputs. With none, all that the source has."""
    UNUSUAL_CONCEPTS: ClassVar[tuple[str, ...]] = ()
    """Inputs only if the task names them."""
    ALSO_USUAL: ClassVar[tuple[str, ...]] = ()
    """Default inputs here, though of no other task."""
    TAKES_FORMULAS: ClassVar[bool] = False
    """Whether scores and other formulas, which hold within a stay, are default inputs."""
    COMPARATORS: ClassVar[dict[str, str]] = {}
    """The bedside scores that `models` may name, each with its concept."""
    LABEL_CONCEPTS: ClassVar[tuple[str, ...]] = ()
    LABEL_SETTINGS: ClassVar[tuple[str, ...]] = ()
    """Those that a bundle leaves out, since new patients have no label."""
    SELECTION: ClassVar[str | None] = None
    """The setting that holds a user's own SQL for the cohort."""

    TIMES: ClassVar[str | None] = None
    """If new patients need a file of the times to score them at, the setting that takes it."""

    @abstractmethod
    def prepare(self, planner: TaskPlanner) -> Prepared:
        """Its steps, from the common tables to the tensors."""

    @abstractmethod
    def wording(self) -> Wording: ...

    def remarks(self, sources: list[PlannedSource]) -> list[str]:
        """Further sentences for the report's methods."""
        return []

    @property
    def required_concepts(self) -> dict[str, tuple[str, ...]]:
        """By setting, those that are inputs whatever `concepts` says."""
        return {}

    @property
    def named_by_label(self) -> set[str]:
        """What the user's SQL for the label quotes, and the task does not ask for as an input."""
        return set()

    @property
    def further_tables(self) -> set[str]:
        """The common tables that it reads, besides `patients` and `stays`."""
        return set()

    @property
    def named_comparators(self) -> dict[str, str]:
        return {name: concept for name, concept in self.COMPARATORS.items() if name in self.models}

    @classmethod
    def concepts_of_cohort(cls, settings: dict[str, Any]) -> set[str]:
        """What the rules of the cohort may look at."""
        quoted = re.findall(r"'([\w-]+)'", settings.get(cls.SELECTION or "") or "")
        return {*cls.LABEL_CONCEPTS, *quoted}

    @classmethod
    def as_in_format_1(cls, settings: dict[str, Any], scaling: dict[str, Any]) -> dict[str, Any]:
        """The settings under which a bundle of that format gets the inputs that it learned from."""
        return settings | {"extremes": "clip", "volume_fill": "zero"}


@cache
def task_kinds() -> dict[str, type[TaskKind]]:
    """By their name in a study file."""
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/task.py"))
    return {
        folder.replace("_", "-"): importlib.import_module(f"icuflow.tasks.{folder}.task").KIND
        for folder in folders
    }

"""New patients as a bundle's task sees them, whether they came from files or from memory."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.sources.own_concepts import Units


@dataclass(frozen=True)
class NewPatients:
    examples: pl.DataFrame
    excluded: pl.DataFrame
    """Ids, each with the rule of the cohort that it failed as its `reason`."""
    values: pl.LazyFrame
    units: Units
    tensors: Callable[[str], TensorFile]
    """Opens a representation."""
    notes: list[str]
    selected: Callable[[], set[int] | None] = lambda: None
    """The stays that the maker's own SQL for the cohort takes, if there is any."""

"""What differs between predicting yes or no, predicting a number, and forecasting."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from icuflow.models.catalog import Family
from icuflow.store.schema import Schema

if TYPE_CHECKING:
    import polars as pl

    from icuflow.outcomes.patient import Patient
    from icuflow.pipeline.evaluation.analysis import Analysis
    from icuflow.pipeline.report.results import Presentation
    from icuflow.training.fitting import Calibrator
    from icuflow.training.scoring import Scorer


@dataclass(frozen=True)
class Outcome:
    """Give the parts that are code as `unimported`. A step then depends only on those it uses."""

    family: Family
    """The folder of the models that fit it, with its loss."""
    outputs: tuple[str, ...]
    """The columns that tell apart an example's predictions, if it has several."""
    output_label: str
    """Names one of those, as a template over the columns."""
    headlines: dict[str, str]
    """The metrics that the terminal shows, with their titles."""
    tables: dict[str, Schema]
    """Those of `evaluation/` that only this outcome has."""
    calibrator: Calibrator
    scorer: Scorer
    analysis: Analysis
    presentation: Presentation
    about_patient: Callable[[Patient], dict[str, Any]]
    meds_labels: Callable[[Path], dict[str, pl.DataFrame]]
    """From the examples, by name: `subject_id`, `predicted_at`, and the value as MEDS calls it."""

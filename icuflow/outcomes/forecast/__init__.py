"""Measurements at later days, each with an interval."""

from icuflow.outcomes.outcome import Outcome
from icuflow.store.wiring import unimported

with unimported():
    from icuflow.outcomes.forecast.analysis import ANALYSIS
    from icuflow.outcomes.forecast.calibrating import CALIBRATOR
    from icuflow.outcomes.forecast.patient_page import about_patient
    from icuflow.outcomes.forecast.report import PRESENTATION
    from icuflow.outcomes.forecast.scoring import SCORER, meds_labels

FORECAST = Outcome(
    "forecasters",
    ("target", "horizon_days"),
    {"mae": "MAE", "skill": "skill", "coverage": "coverage"},
    CALIBRATOR,
    SCORER,
    ANALYSIS,
    PRESENTATION,
    about_patient,
    meds_labels,
)

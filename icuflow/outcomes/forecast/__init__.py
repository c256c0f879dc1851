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
    family="forecasters",
    outputs=("target", "horizon_days"),
    headlines={"mae": "MAE", "skill": "skill", "coverage": "coverage"},
    calibrator=CALIBRATOR,
    scorer=SCORER,
    analysis=ANALYSIS,
    presentation=PRESENTATION,
    about_patient=about_patient,
    meds_labels=meds_labels,
)

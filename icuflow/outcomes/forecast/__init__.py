"""Measurements at later days, each with an interval."""

from icuflow.outcomes.outcome import Outcome
from icuflow.pipeline.evaluation.schemas import of_a_model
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
    output_label="{target} +{horizon_days}d",
    headlines={"mae": "MAE", "skill": "skill", "coverage": "coverage"},
    tables={
        "agreement": of_a_model(
            "a bin of forecasts",
            prediction=("number", "Their mean"),
            measured=("number", "The mean of what was measured or, for a number, its median"),
            low=("number", "Its lower quartile"),
            high=("number", "Its upper quartile"),
        )
    },
    calibrator=CALIBRATOR,
    scorer=SCORER,
    analysis=ANALYSIS,
    presentation=PRESENTATION,
    about_patient=about_patient,
    meds_labels=meds_labels,
)

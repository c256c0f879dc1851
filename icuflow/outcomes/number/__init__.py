"""A number, such as the hours left in the unit, with an interval.

Classifiers learn its rank among the training examples, as a label between 0 and 1. Calibration then
turns their output into the number's own unit.
"""

from icuflow.outcomes.forecast import FORECAST
from icuflow.outcomes.outcome import Outcome
from icuflow.store.wiring import unimported

with unimported():
    from icuflow.outcomes.number.calibrating import CALIBRATOR
    from icuflow.outcomes.number.metrics import ANALYSIS
    from icuflow.outcomes.number.patient_page import about_patient
    from icuflow.outcomes.number.report import PRESENTATION
    from icuflow.outcomes.number.scoring import SCORER, meds_labels

NUMBER = Outcome(
    family="classifiers",
    outputs=(),
    output_label="",
    headlines=FORECAST.headlines,
    tables=FORECAST.tables,
    calibrator=CALIBRATOR,
    scorer=SCORER,
    analysis=ANALYSIS,
    presentation=PRESENTATION,
    about_patient=about_patient,
    meds_labels=meds_labels,
)

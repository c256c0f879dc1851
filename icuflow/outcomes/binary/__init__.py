"""Yes or no, such as death in hospital."""

from icuflow.outcomes.outcome import Outcome
from icuflow.store.wiring import unimported

with unimported():
    from icuflow.outcomes.binary.analysis import ANALYSIS
    from icuflow.outcomes.binary.calibrating import CALIBRATOR
    from icuflow.outcomes.binary.patient_page import about_patient
    from icuflow.outcomes.binary.report import PRESENTATION
    from icuflow.outcomes.binary.scoring import SCORER, meds_labels

BINARY = Outcome(
    "classifiers",
    (),
    {"auroc": "AUROC (95% CI)", "auprc": "AUPRC (95% CI)"},
    CALIBRATOR,
    SCORER,
    ANALYSIS,
    PRESENTATION,
    about_patient,
    meds_labels,
)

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
    family="classifiers",
    outputs=(),
    headlines={"auroc": "AUROC (95% CI)", "auprc": "AUPRC (95% CI)"},
    calibrator=CALIBRATOR,
    scorer=SCORER,
    analysis=ANALYSIS,
    presentation=PRESENTATION,
    about_patient=about_patient,
    meds_labels=meds_labels,
)

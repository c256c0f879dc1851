"""Yes or no, such as death in hospital."""

from icuflow.outcomes.outcome import Outcome
from icuflow.pipeline.evaluation.schemas import METRIC, of_a_model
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
    output_label="",
    headlines={"auroc": "AUROC (95% CI)", "auprc": "AUPRC (95% CI)"},
    tables={
        "curves": of_a_model(
            "a point of a curve",
            curve=("text", "Such as `roc` or `net benefit`"),
            x=("number", "On a grid, or the mean of a bin"),
            y=("number", "The curve's height there"),
        ),
        "calibration": of_a_model(
            "a metric of calibration",
            stage=("text", "`before`, `temperature` or `after`"),
            **METRIC,
        ),
        "operating_points": of_a_model(
            "a metric at a threshold",
            threshold=("number", "The risk from which a patient is called positive"),
            **METRIC,
            is_best_f1=("boolean", "Whether it is the model's own threshold"),
        ),
    },
    calibrator=CALIBRATOR,
    scorer=SCORER,
    analysis=ANALYSIS,
    presentation=PRESENTATION,
    about_patient=about_patient,
    meds_labels=meds_labels,
)

"""What the page about a patient shows for a number: each prediction, with its interval."""

from typing import Any

from icuflow.outcomes.course import Course
from icuflow.outcomes.number.scoring import estimates
from icuflow.outcomes.patient import Patient


def about_patient(patient: Patient) -> dict[str, Any]:
    course = Course.of(patient)
    found = estimates(patient.bundle, course.inputs).rename({"prediction": "values"})
    return course.page(**found.to_dict(as_series=False), truth=course.rows["number"].to_list())

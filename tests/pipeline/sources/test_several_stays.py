"""A user's table in which a person has several stays."""

import pytest

from icuflow.errors import UserError
from tests.clinic import clinic_study
from tests.studies import build, table

PATIENTS = """subject_id,stay_id,intime,outtime,home,died,sex,age,bmi
a,70,500,560,600,yes,,61,24
a,90,0,100,600,yes,f,60,30
b,80,0,100,110,no,m,50,20
"""
EVENTS = "subject_id,time,concept,value\n" + "".join(
    f"{person},{hour},lactate,{value}\n"
    for person, hour, value in [("a", -1, 1), ("a", 499, 2), ("a", 501, 3), ("b", 2, 4)]
)


def study_of(folder, patients=PATIENTS, **task):
    (folder / "data").mkdir()
    (folder / "data/patients.csv").write_text(patients)
    (folder / "data/events.csv").write_text(EVENTS)
    source = {"time_unit": "hours", "patients": {"static": ["bmi"], "discharged": "home"}}
    return clinic_study(folder, source, stays="all", **task)


def test_each_stay_has_its_own_window_and_static_values(tmp_path):
    build(study := study_of(tmp_path), only="main/observations")
    assert table(study, "tasks/m/main/observations").rows() == [
        *((70, "bmi", 0, 24), (70, "lactate", -1, 2), (70, "lactate", 1, 3)),
        *((80, "bmi", 0, 20), (80, "lactate", 2, 4)),
        *((90, "bmi", 0, 30), (90, "lactate", -1, 1)),
    ]
    rows = table(study, "tasks/m/main/partition")
    assert rows["age", "sex"].rows() == [(61, "female"), (50, "male"), (60, "female")]
    assert rows.filter(subject_id="a")["split"].n_unique() == 1


def test_a_return_is_a_readmission(tmp_path):
    build(study := study_of(tmp_path, kind="readmission", horizon_hours=400), "cohort")
    assert table(study, "tasks/m/main/examples")["label"].to_list() == [1, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("70,500", "70,50", "end after the same person's next one begins"),
        ("yes,,", "yes,m,", "more than one value of sex"),
        ("b,80", "b,90", "a whole number for each stay"),
        ("80,0,", "80,,", "each row needs an intime"),
    ],
)
def test_stays_that_contradict_each_other_are_refused(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        build(study_of(tmp_path, PATIENTS.replace(old, new)), "cohort")

import pytest

from tests.handmade import Eicu
from tests.studies import build, table
from tests.test_mimic import hourly


@pytest.fixture
def eicu(tmp_path):
    source = Eicu(tmp_path)
    source.stay(1)
    return source


def cohort(source):
    study = source.study()
    build(study, only="cohort")
    return table(study, "tasks/m/main/cohort")


def test_monitor_streams_become_hourly_medians_of_valid_readings(eicu):
    for minute, rate in [
        (-5, 30),
        (0, 60),
        (5, 0),
        (10, 0),
        (30, 70),
        (59, 140),
        (60, 90),
        (2885, 50),
    ]:
        eicu.monitor(1, minute, heartrate=rate)
    assert hourly(eicu, "heart_rate") == {0: 70, 1: 90}


def test_a_lab_is_its_last_revision_by_the_prediction_time(eicu):
    for revised, value in [(100, 1.0), (2880, 1.5), (2881, 9.0)]:
        eicu.lab(1, 60, "creatinine", value, revised)
    eicu.lab(1, 2800, "creatinine", 2.0, revised=2900)
    eicu.lab(1, 600, "creatinine", 3.0)
    eicu.lab(1, 600, "creatinine", 4.0)
    eicu.lab(1, 900, "urinary creatinine", 50)
    assert hourly(eicu, "creatinine") == {1: 1.5}


def test_units_are_those_of_mimic(eicu):
    eicu.lab(1, 10, "ionized calcium", 4.8096)
    eicu.lab(1, 70, "ionized calcium", 1.2)
    eicu.lab(1, 10, "Base Deficit", 4)
    eicu.add(
        "respiratoryCharting",
        patientunitstayid=1,
        respchartoffset=5,
        respchartvaluelabel="FiO2",
        respchartvalue="40%",
    )
    assert hourly(eicu, "ionized_calcium") == {0: 1.2, 1: 1.2}
    assert hourly(eicu, "base_excess") == {0: -4}
    assert hourly(eicu, "fio2") == {0: 40}


def test_urine_takes_volumes_and_not_counts(eicu):
    cells = {"Urine": 100, "Foley cath": 20, "Urine Count": 3, "Stool": 500, "Chest Tube": 70}
    for label, value in cells.items():
        eicu.add(
            "intakeOutput",
            patientunitstayid=1,
            intakeoutputoffset=30,
            cellpath=f"flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|{label}",
            cellvaluenumeric=value,
        )
    assert hourly(eicu, "urine") == {0: 120}


def test_the_first_stay_is_found_by_time_and_not_by_id(eicu):
    person = {"uniquepid": "002-9"}
    eicu.stay(10, **person, hospitaldischargeyear=2015)
    eicu.stay(11, **person, patienthealthsystemstayid=50, hospitaladmitoffset=-7000)
    eicu.stay(12, **person, patienthealthsystemstayid=50, hospitaladmitoffset=20)
    assert cohort(eicu)["subject_id", "stay_id"].rows() == [("002-1", 1), ("002-9", 12)]


def test_a_later_stays_copy_of_a_lab_is_not_an_input(eicu):
    eicu.stay(2, uniquepid="002-1", patienthealthsystemstayid=1, hospitaladmitoffset=-6100)
    eicu.lab(2, -5900, "creatinine", 2.0)
    assert hourly(eicu, "creatinine") == {}


def test_odd_ages_and_outcomes(eicu):
    eicu.stay(2, age="> 89", gender="Unknown", hospitaldischargestatus="Expired")
    eicu.stay(3, age="")
    eicu.stay(4, age=17)
    eicu.stay(5, hospitaldischargestatus="")
    eicu.stay(6, unitdischargestatus="Expired")
    eicu.stay(7, unitdischargeoffset=0)
    eicu.stay(8, hospitaldischargestatus="Expired", hospitaldischargeoffset=2000)
    assert cohort(eicu)["stay_id", "age", "sex", "label"].rows() == [
        (1, 60, "male", 0),
        (2, 91, None, 1),
    ]

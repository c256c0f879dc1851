import pytest

from tests.handmade import Eicu
from tests.pipeline.sources.test_mimic import hourly
from tests.studies import build, summary, table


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
        (-365, 30),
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
    eicu.lab(1, 70, "Base Deficit", -9)
    eicu.add(
        "respiratoryCharting",
        patientunitstayid=1,
        respchartoffset=5,
        respchartvaluelabel="FiO2",
        respchartvalue="40%",
    )
    assert hourly(eicu, "ionized_calcium") == {0: 1.2, 1: 1.2}
    assert hourly(eicu, "base_excess") == {0: -4, 1: -9}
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


def nurse(source, minute, label, name, value, entered=None, stay=1):
    names = {"nursingchartcelltypevallabel": label, "nursingchartcelltypevalname": name}
    times = {"nursingchartoffset": minute, "nursingchartentryoffset": entered}
    source.add("nurseCharting", patientunitstayid=stay, nursingchartvalue=value, **names, **times)


def test_a_nurses_value_counts_in_the_hours_that_the_monitor_lacks(eicu):
    eicu.monitor(1, 10, heartrate=70)
    eicu.monitor(1, 130, heartrate=0)
    for minute, name in [(20, "Heart Rate"), (80, "HEART RATE"), (140, "heart\u00a0rate")]:
        nurse(eicu, minute, name, name, 130)
    for minute in (90, 200):
        nurse(eicu, minute, "Pulse", "Value", 50)
    assert hourly(eicu, "heart_rate") == {0: 70, 1: 130, 2: 130, 3: 50}


def test_coma_scores_in_other_places_and_words_give_a_total_once(eicu):
    for minute in (10, 70):
        nurse(eicu, minute, "Best Eye Response", "Value", "3-->(E3) to speech")
        nurse(eicu, minute, "Best Verbal Response", "Value", "Trached or intubated")
        nurse(eicu, minute, "Motor Response", "Value", 4)
    nurse(eicu, 70, "Glasgow coma score", "GCS Total", 9)
    assert hourly(eicu, "gcs_total") == {0: 8, 1: 9}


def test_a_bedside_value_is_known_once_it_is_entered(eicu):
    nurse(eicu, 10, "Glasgow coma score", "Motor", 5, entered=2880)
    nurse(eicu, 70, "Glasgow coma score", "Motor", 1, entered=2881)
    nurse(eicu, 80, "Best Motor Response", "Value", 6)  # which that later entry cannot hide
    assert hourly(eicu, "gcs_motor") == {0: 5, 1: 6}


def test_without_a_table_of_second_places_the_run_goes_on_with_a_note(eicu):
    eicu.monitor(1, 10, heartrate=70)
    study = eicu.study(concepts=["heart_rate"])
    (study.parent / "raw/nurseCharting.csv").unlink()
    build(study, until="sources")
    [note] = summary(study, "sources/main/staged/nurseCharting.parquet").notes
    assert "gcs_verbal, heart_rate, " in note


def test_a_result_in_the_text_column(eicu):
    for minute, text in [(0, ">15"), (60, "<0,5"), (120, "2.5"), (180, "hemolyzed")]:
        eicu.lab(1, minute, "lactate", None)
        eicu.rows["lab"][-1]["labresulttext"] = text
    assert hourly(eicu, "lactate") == {0: 15, 1: 0.5, 2: 2.5}


def test_step_down_rows_are_skipped_and_contiguous_rows_are_one_stay(eicu):
    def row(stay_id, person, starts, minutes, kind, **more):
        ids = {"uniquepid": person, "patienthealthsystemstayid": ord(person)}
        times = {"hospitaladmitoffset": -starts, "unitdischargeoffset": minutes}
        eicu.stay(stay_id, unitstaytype=kind, **ids, **times, **more)

    row(21, "a", 0, 600, "admit")
    died = {"unitdischargestatus": "Expired", "hospitaldischargestatus": "Expired"}
    row(20, "a", 630, 3690, "transfer", **died)
    row(30, "b", 0, 3, "stepdown/other")
    row(31, "b", 3, 6000, "admit")
    row(40, "c", 0, 6000, "stepdown/other")
    row(50, "d", 0, 600, "admit")
    row(51, "d", 661, 6000, "readmit")
    eicu.monitor(20, 35, heartrate=99)
    eicu.lab(30, 1, "lactate", 4)
    assert cohort(eicu)["stay_id", "length_of_stay_days", "label"].rows()[1:] == [
        (21, 3, 1),
        (31, pytest.approx(6000 / 1440), 0),
    ]
    assert hourly(eicu, "heart_rate") == {11: 99} and hourly(eicu, "lactate") == {0: 4}


def test_a_move_after_the_prediction_is_not_revealed_by_what_is_filed_under_it(eicu):
    eicu.stay(2, uniquepid="002-1", patienthealthsystemstayid=1, hospitaladmitoffset=-5100)
    eicu.lab(2, -4000, "lactate", 2.0)
    eicu.monitor(2, -4000, heartrate=99)
    assert hourly(eicu, "lactate") == hourly(eicu, "heart_rate") == {}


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

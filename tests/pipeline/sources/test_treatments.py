"""Treatments start, change and stop, in each kind of source and in each representation."""

from datetime import timedelta

import polars as pl
import pytest
import torch

import icuflow
from icuflow.errors import UserError
from tests.clinic import ARRIVAL, clinic, clinic_study, save
from tests.handmade import HEART_RATE, Eicu, Mimic, at
from tests.studies import assert_same_scores, build, summary, table, write_study
from tests.timelines import changes

NOREPINEPHRINE, VASOPRESSIN, PHENYLEPHRINE, SALINE = 221906, 222315, 229630, 225158
DEVICE, MODE = 226732, 223849


def infuse(mimic, item, start, end, rate, unit="mcg/kg/min", id=1, **more):
    times = {"starttime": at(start), "endtime": at(end)}
    row = {"itemid": item, "rate": rate, "rateuom": unit, "patientweight": 80}
    mimic.add("inputevents", subject_id=id, stay_id=id, **times, **row | more)


def known(study, concept, stay_id=None):
    return [(hour, value) for _, hour, value in changes(study, concept, stay_id)]


@pytest.fixture
def mimic(tmp_path):
    source = Mimic(tmp_path)
    source.person(1)
    source.chart(1, 1, HEART_RATE, 80)
    return source


def test_mimic_infusions_are_known_from_their_start_and_are_zero_once_stopped(mimic):
    mimic.person(2)
    infuse(mimic, NOREPINEPHRINE, 2, 4, 0.1)
    infuse(mimic, NOREPINEPHRINE, 4, 6.5, 0.2)
    infuse(mimic, NOREPINEPHRINE, 5, 6, 0.05)  # a second line
    infuse(mimic, NOREPINEPHRINE, 20, 21, 359)
    infuse(mimic, VASOPRESSIN, 3, 4, 2.4, "units/hour")
    infuse(mimic, PHENYLEPHRINE, 30, None, 80, "mcg/min")
    infuse(mimic, PHENYLEPHRINE, 10, 10.02, None, None)  # a bolus
    study = mimic.study()
    build(study, only=("main/hourly",))
    doses = [(0, 0), (2, 0.1), (4, 0.2), (5, 0.25), (6, 0.2), (6.5, 0), (20, None), (21, 0)]
    assert known(study, "norepinephrine") == doses
    assert known(study, "norepinephrine_equivalent") == [
        *doses[:2],
        (3, 0.2),
        *doses[3:],
        (30, 0.1),
    ]
    assert known(study, "on_vasopressor") == [(0, 0), (2, 1), (6.5, 0), (20, 1), (21, 0), (30, 1)]
    assert known(study, "norepinephrine", 2) == [(0, 0)]
    hourly = table(study, "tasks/m/main/hourly").filter(stay_id=1)["norepinephrine"].to_list()
    assert hourly == [0, 0, 0.1, 0.1, 0.2, 0.25, *[0] * 14, None, *[0] * 27]


def test_a_summary_weighs_a_state_by_time_and_graphs_have_medication_nodes(tmp_path):
    mimic = Mimic(tmp_path)
    for id in range(1, 9):
        mimic.person(id)
        mimic.chart(id, 1, HEART_RATE, 80)
        infuse(mimic, NOREPINEPHRINE, 18, 30, 0.2, id=id)
        infuse(mimic, NOREPINEPHRINE, 40, 48, 359, id=id)
    study = mimic.study(concepts=["heart_rate", "norepinephrine"])
    build(study, until="features", only=("main/summary", "main/graphs"))
    saved = torch.load(tmp_path / "work/tasks/m/main/summary.pt")
    row = dict(zip(saved["variables"], saved["features"][0].tolist(), strict=True))
    found = [row[f"norepinephrine_{x}"] for x in ("mean", "first_half", "second_half", "max")]
    assert found == pytest.approx([0.2 * 12 / 40, 0.2 * 6 / 24, 0.2 * 6 / 16, 0.2])
    graph = icuflow.load_graphs(study)[0]
    edges = graph["medication", "measured_at", "visit"].edge_attr
    assert (48 * edges[:, 0]).tolist() == pytest.approx([0, 18, 30, 48])
    assert len(graph["vital"].x) == len(graph["medication"].x) == 1


def test_mimic_fluids_count_hour_by_hour(mimic):
    infuse(mimic, SALINE, 0.5, 2.25, 100, "mL/hour", amount=175, amountuom="ml")
    infuse(mimic, SALINE, 1.1, 1.12, None, None, amount=0.5, amountuom="L")
    before = {"ordercategoryname": "16-Pre Admission/Non-ICU", "amountuom": "ml"}
    infuse(mimic, SALINE, 0, 0.02, None, None, amount=3000, **before)
    mimic.output(1, 2.5, 226559, 200)
    mimic.output(1, 4, 226588, 30)  # a chest tube
    study = mimic.study()
    build(study, only=("main/events",))
    assert known(study, "fluid_in") == [(1, 50), (2, 600), (3, 25)]
    assert known(study, "fluid_balance") == [(2.5, 450), (3, 475), (4, 445)]


def test_mimic_ventilation_lasts_until_another_state_or_for_14_hours(mimic):
    for hours, item, text in [
        (1, DEVICE, "Endotracheal tube"),
        (10, MODE, "CPAP/PSV"),
        (12, MODE, "Standby"),
        (20, DEVICE, "Bipap mask "),
        (20, MODE, "CPAP/PSV"),
        (22, DEVICE, "None"),
        (30, DEVICE, "Tracheostomy tube"),
        (30, MODE, "CMV/ASSIST"),
    ]:
        mimic.chart(1, hours, item, None, text)
    mimic.add("procedureevents", subject_id=1, itemid=225441, starttime=at(5), endtime=at(9))
    for start, stop, drug, route in [
        (-30, 3, "Vancomycin", "IV"),
        (8, 7, "CefePIME", "IV"),
        (9, 20, "Erythromycin", "BOTH EYES"),
        (9, 20, "Mupirocin Nasal Ointment 2%", "NU"),
    ]:
        times = {"starttime": at(start), "stoptime": at(stop)}
        mimic.add("prescriptions", subject_id=1, drug=drug, route=route, **times)
    study = mimic.study()
    build(study, only=("main/events",))
    assert known(study, "ventilated") == [(0, 0), (1, 1), (12, 0), (30, 1), (44, 0)]
    assert known(study, "on_noninvasive_ventilation") == [(0, 0), (20, 1), (22, 0)]
    assert known(study, "on_dialysis") == [(0, 0), (5, 1), (9, 0)]
    assert known(study, "on_antibiotic") == [(0, 1), (3, 0)]


def test_eicu_readings_expire_and_a_silent_hospital_is_unknown(tmp_path):
    eicu = Eicu(tmp_path)
    for id, hospital in [(1, 73), (2, 73), (3, 99), (4, 50)]:
        eicu.stay(id, hospitalid=hospital, admissionweight=100)
    for id, hours, name, rate in [
        (1, 1, "Norepinephrine (mcg/min)", 10),
        (1, 1, "Norepinephrine (ml/hr)", 19),
        (1, 2, "Levophed (mcg/kg/min)", 0.3),
        (1, 10, "Norepinephrine (ml/hr)", 5),
        (1, 11, "Norepinephrine (ml/hr)", 0),
        (1, 20, "Volume (ml) Phenylephrine", 5),
        (1, 20, "Epidural (ml/hr)", 5),
        (2, 1, "Insulin (units/hr)", 2),
        (4, 30, "Vasopressin (units/hr)", 2.4),
    ]:
        row = {"infusionoffset": 60 * hours, "drugname": name, "drugrate": rate}
        eicu.add("infusionDrug", patientunitstayid=id, **row)
    for hours, plan in [(1, "Ventilated - chronic dependency"), (40, "Spontaneous - adequate")]:
        eicu.add(
            "carePlanGeneral", patientunitstayid=1, cplitemoffset=60 * hours, cplitemvalue=plan
        )
    for hours, scale in [(1, "RASS"), (2, "SAS")]:
        for name, value in [("Sedation Scale", scale), ("Sedation Score", 2)]:
            eicu.add(
                "nurseCharting",
                patientunitstayid=1,
                nursingchartoffset=60 * hours,
                nursingchartcelltypevallabel="Sedation Scale/Score/Goal",
                nursingchartcelltypevalname=name,
                nursingchartvalue=value,
            )
    study = eicu.study()
    build(study, only=("main/events",))
    assert known(study, "norepinephrine") == [
        (0, 0),
        (1, 0.1),
        (2, 0.3),
        (5, 0),
        (10, None),
        (11, 0),
    ]
    assert known(study, "on_vasopressor") == [(0, 0), (1, 1), (5, 0), (10, 1), (11, 0)]
    assert known(study, "epinephrine") == known(study, "on_vasopressor", 2) == [(0, 0)]
    assert known(study, "on_vasopressor", 3) == []
    assert known(study, "vasopressin", 4) == [(30, 0.04), (33, 0)]
    assert known(study, "ventilated") == [(1, 1), (40, 0)]  # nobody else there has a care plan
    assert known(study, "rass") == [(1, 2)]


def test_a_missing_table_is_a_note_unless_a_task_names_its_concept(mimic):
    study = mimic.study()
    for name in ("inputevents", "microbiologyevents", "diagnoses_icd", "services"):
        (mimic.folder / f"raw/{name}.csv").unlink()
    build(study, only=("main/events",))
    [note] = summary(study, "sources/main/staged/inputevents.parquet").notes
    assert "norepinephrine" in note and known(study, "norepinephrine") == []
    assert known(study, "sofa") == [(0, 0)]
    write_study(mimic.folder, {"mimic-iv": "raw"}, concepts=["norepinephrine_equivalent"])
    with pytest.raises(UserError, match="has no inputevents"):
        build(study, only=("main/events",))


def with_infusions(events, people):
    """Every other person has norepinephrine from hour 3 to 9, and ventilation from hour 5 on."""
    treated = people.gather_every(2).select("subject_id")
    start, stop, later = (ARRIVAL + timedelta(hours=hours) for hours in (3, 9, 5))
    rows = [
        treated.with_columns(time=start, stop=stop, concept=pl.lit("Norepinephrine"), value=0.2),
        treated.with_columns(time=later, concept=pl.lit("ventilated")),
    ]
    return pl.concat([events, *rows], how="diagonal")


def test_a_table_gives_states_and_one_patient_scores_as_in_the_pipeline(tmp_path):
    events, people = clinic()
    save(tmp_path / "data", events := with_infusions(events, people), people)
    study = clinic_study(tmp_path, models=["logistic", "coi", "chirp"], settings=QUICK)
    build(study, only=("scores/ensemble",))
    assert known(study, "norepinephrine", 1) == [(0, 0), (3, 0.2), (9, 0)]
    assert known(study, "ventilated", 1) == [(0, 0), (5, 1)]
    assert known(study, "on_vasopressor", 2) == [(0, 0)] and known(study, "dopamine", 1) == []

    model = icuflow.load_model(tmp_path / "work/tasks/m/models/ensemble")
    expected = table(study, "tasks/m/main/scores/ensemble.predictions").filter(split="test")
    ids = expected["subject_id"].cast(int)
    for id in (ids.filter(ids % 2 == 0)[0], ids.filter(ids % 2 == 1)[0]):
        alone = model.predict_frames(events.filter(subject_id=id), people.filter(subject_id=id))
        assert_same_scores(
            expected.filter(ids == id).drop("stay_id"), alone.predictions.drop("stay_id")
        )


QUICK = {"coi": {"epochs": 1, "layers": 1}, "chirp": {"epochs": 1, "hidden_size": 16}}


def test_a_table_can_name_treatments_that_nobody_had_and_give_changes_with_no_stop(tmp_path):
    events, people = clinic(people=3)
    rows = [(1, ARRIVAL + timedelta(hours=h), "vasopressin", x) for h, x in [(2, 2.4), (30, 0.0)]]
    save(tmp_path / "data", events.vstack(pl.DataFrame(rows, events.schema, orient="row")), people)
    study = clinic_study(tmp_path, {"treatments": ["dopamine"], "units": {"vasopressin": "U/hr"}})
    build(study, only=("main/events",))
    assert known(study, "vasopressin", 1) == [(0, 0), (2, 0.04), (30, 0)]
    assert known(study, "dopamine", 2) == [(0, 0)]


@pytest.mark.parametrize("has_column", [False, True])
def test_meds_gives_states_by_a_stop_code_or_a_column(tmp_path, has_column):
    rows = [
        (1, at(0), "ICU_ADMISSION", None, None),
        (1, at(2), "INFUSION_START//221906", 0.1, at(5)),
        (1, at(5), "INFUSION_END//221906", 14.0, None),
        (1, at(3), "VENT_ON", None, at(7)),
        (1, at(7), "VENT_OFF", None, None),
        (1, at(60), "ICU_DISCHARGE", None, None),
    ]
    (tmp_path / "meds/data").mkdir(parents=True)
    data = pl.DataFrame(rows, ["subject_id", "time", "code", "numeric_value", "end"], orient="row")
    data.write_parquet(tmp_path / "meds/data/0.parquet")
    codes = {"INFUSION_START//221906": "norepinephrine", "VENT_ON": "ventilated"}
    stops = {"INFUSION_END//221906": "norepinephrine", "VENT_OFF": "ventilated"}
    given = {"codes": codes | {code: {"concept": x, "is_stop": True} for code, x in stops.items()}}
    given = {"codes": codes, "stop_column": "end"} if has_column else given
    sources = {"main": {"kind": "meds", "path": "meds", **given}}
    study = write_study(tmp_path, {"meds": "meds"}, {"sources": sources})
    build(study, only=("main/events",))
    assert known(study, "norepinephrine") == [(0, 0), (2, 0.1), (5, 0)]
    assert known(study, "ventilated") == [(0, 0), (3, 1), (7, 0)]

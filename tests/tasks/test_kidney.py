"""Hand-worked patients. Day 0 is the day of admission, and the admission ends on day 2."""

import re

import polars as pl
import pytest
import torch

from icuflow.errors import UserError
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.concepts.dictionary import condition_sets
from tests.handmade import CREATININE, Eicu, Mimic, at
from tests.studies import build, edit_raw, outputs, small_study, summary, table

FORECAST = {
    "kind": "kidney-forecast",
    "targets": ["creatinine"],
    "concepts": ["creatinine"],
    "history_days": 2,
    "horizon_days": [8],
}


def patient(mimic, subject_id, values, code=("N183", 10), **person):
    mimic.person(subject_id, end=48, leaves=40, **person)
    diagnose(mimic, subject_id, *code)
    for day, value in values.items():
        mimic.lab(subject_id, 24 * day, CREATININE, value)


def diagnose(mimic, subject_id, code, version, day=None, table="diagnoses_icd"):
    """In the first admission, or in a new one that ends on `day`."""
    ids = {
        "subject_id": subject_id,
        "hadm_id": subject_id if day is None else subject_id + 1000 * day,
    }
    if day is not None:
        mimic.add("admissions", **ids, admittime=at(24 * day - 30), dischtime=at(24 * day))
    mimic.add(table, **ids, icd_code=code, icd_version=version)


def day_of(column):
    return (pl.col(column) - at(0).date()).dt.total_days()


def origins(source, **task):
    study = source.study(**FORECAST | task)
    build(study, only="origins")
    return table(study, "tasks/m/main/origins").select("subject_id", day_of("day")).rows()


@pytest.fixture
def mimic(tmp_path):
    return Mimic(tmp_path)


def test_egfr_is_ckd_epi_2021(mimic):
    people = [
        ("M", 50, 1.0),
        ("F", 50, 1.0),
        ("F", 30, 0.6),
        ("M", 70, 2.0),
        ("F", 80, 4.0),
        ("M", 17, 1),
    ]
    for subject_id, (sex, age, creatinine) in enumerate(people, start=1):
        patient(mimic, subject_id, {0: creatinine}, sex=sex, age=age)
    study = mimic.study(concepts=["egfr"])
    build(study, only="events")
    found = table(study, "sources/main/events").filter(concept="egfr")["value"].to_list()
    assert found == pytest.approx([91.69, 68.63, 123.76, 35.24, 10.79], abs=0.005)


def test_a_diagnosis_counts_from_discharge_and_outpatient_values_count(mimic):
    patient(mimic, 1, dict.fromkeys([0, 1, 2, 9, 10, 17], 1.0))
    patient(mimic, 2, dict.fromkeys([0, 1, 2, 9, 10, 17], 1.0), code=("0389", 9))
    assert origins(mimic) == [(1, 2), (1, 9), (1, 10)]


def test_the_target_is_the_nearest_real_measurement_within_a_quarter_of_the_horizon(mimic):
    patient(mimic, 1, {0: 1, 10: 1, 16: 2, 19: 3})  # day 18 is due: 19 is nearer
    patient(mimic, 2, {0: 1, 10: 1, 16: 4, 20: 5})  # a tie goes to the earlier
    patient(mimic, 3, {0: 1, 10: 1, 15: 6, 21: 7})  # both are over 2 days away
    mimic.lab(1, 24 * 19 + 2, CREATININE, 3.5)
    found = origins(mimic)
    assert (3, 10) not in found
    targets = table(mimic.folder / "study.toml", "tasks/m/main/targets").filter(day_of_record=10)
    assert targets.select(day_of("measured_on"), "label").rows() == [(19, 3.5), (16, 4)]


def test_a_window_may_be_30_percent_empty_and_no_more(mimic):
    patient(mimic, 1, {3: 1, 8: 1, 9: 1, 16: 1, 17: 1})
    assert origins(mimic, history_days=10) == [(1, 9)]


def test_dialysis_excludes_origins_but_its_look_alikes_do_not(mimic):
    values = dict.fromkeys([0, 12, 20, 28, 36], 1.0)
    for subject_id in range(1, 7):
        patient(mimic, subject_id, values)
    diagnose(mimic, 1, "V451", 9)
    diagnose(mimic, 2, "V451", 10)
    diagnose(mimic, 3, "N186", 10, day=21)
    mimic.add("procedureevents", subject_id=4, starttime=at(0), endtime=at(30), itemid=225802)
    diagnose(mimic, 5, "Z992", 10)
    diagnose(mimic, 5, "5569", 9, day=15, table="procedures_icd")
    diagnose(mimic, 6, "Z992", 10)
    diagnose(mimic, 6, "5569", 9, day=15)  # as a diagnosis, ulcerative colitis
    kept = {2: [12, 20, 28], 3: [12, 20], 4: [20, 28], 5: [20, 28]}
    assert origins(mimic) == [(person, day) for person, days in kept.items() for day in days]
    assert len(origins(mimic, include_dialysis=True)) == 18


def test_eicus_code_lists_and_history(tmp_path):
    eicu = Eicu(tmp_path)
    eicu.stay(1)
    for minute, codes in [(0, "585.6, N18.6"), (1440, "E11.22"), (2880, "E950.0, V42.0")]:
        eicu.add("diagnosis", patientunitstayid=1, diagnosisoffset=minute, icd9code=codes)
    eicu.add(
        "pastHistory",
        patientunitstayid=1,
        pasthistoryoffset=0,
        pasthistoryenteredoffset=4400,
        pasthistorypath="Organ Systems/Renal  (R)/Renal Failure/renal failure - hemodialysis",
    )
    shunt = "renal|dialysis|arteriovenous shunt for renal dialysis"
    eicu.add("treatment", patientunitstayid=1, treatmentoffset=0, treatmentstring=shunt)
    study = eicu.study(**FORECAST)
    build(study, only="conditions")
    codes = table(study, "sources/main/diagnoses").filter(pl.col("system") != "history")
    assert set(codes["system", "code"].rows()) == {
        *[("icd9", "5856"), ("icd9", "E9500"), ("icd9", "V420")],
        *[("icd10", "N186"), ("icd10", "E1122")],
    }
    found = table(study, "sources/main/conditions").select(
        "condition", pl.col("first_day").dt.day()
    )
    assert found.rows() == [
        *[("admission", 1), ("ckd", 1), ("ckd", 2), ("diabetes", 2)],
        *[("long_term_dialysis", 1), ("long_term_dialysis", 4), ("transplant", 3)],
    ]


@pytest.mark.parametrize(("rule", "on_day_3"), [("mean", 2.0), ("last", 3.0)])
def test_a_value_belongs_to_the_day_on_which_it_became_known(mimic, rule, on_day_3):
    patient(mimic, 1, {3: 1.0})
    mimic.lab(1, 24 * 3 + 1, CREATININE, 3.0)
    mimic.lab(1, 24 * 3 + 13, CREATININE, 5.0, stored=24 * 3 + 14)  # 23:30, stored at 00:30
    for late in range(12):
        mimic.lab(1, 24 * 3 + late, CREATININE, 9.0, stored=24 * 6)
    study = mimic.study(**FORECAST, daily_value=rule)
    build(study, only="daily")
    daily = table(study, "tasks/m/main/daily").select(day_of("day"), "value")
    assert daily.rows() == [(3, on_day_3), (4, 5.0)]
    assert (
        summary(study, "sources/main/daily.parquet").facts["values filed too late to be inputs"]
        == "12"
    )


def test_windows_interpolate_only_short_gaps_whose_end_was_known(mimic):
    patient(mimic, 1, {0: 2, 4: 4, 12: 2, 19: 4, 20: 2, 27: 4, 28: 3})
    mimic.add("prescriptions", subject_id=1, starttime=at(24 * 13), drug="Furosemide ")
    patient(mimic, 2, {3: 4, 12: 4, 20: 4}, period="2020 - 2022")
    study = mimic.study(**FORECAST | {"history_days": 11, "test_groups": ["2020 - 2022"]})
    build(study, until="features")
    data = TensorFile(study.parent / "work/tasks/m/main/daily.pt", "daily")
    [mean], [std] = data.contents["target_mean"], data.contents["target_std"]
    train, test = data.examples("train"), data.examples("test")
    values, mask, days_since = (part[..., 0] for part in train.inputs.dense())
    day_12, day_19, _ = (values * std + mean).tolist()
    assert day_12 == pytest.approx([3, 3.5, *[4] * 8, 2])  # days 2 to 12: the 8-day gap is carried
    assert day_19 == pytest.approx([4, 4, 4, *(2 + 2 * day / 7 for day in range(8))])
    assert mask[0].nonzero().flatten().tolist() == [2, 10]
    assert days_since[0].tolist() == [2, 3, 0, 1, 2, 3, 4, 5, 6, 7, 0]
    assert (train.label.flatten() * std + mean).tolist() == pytest.approx([2, 4, 3])
    diuretic = data.contents["static_names"].index("diuretic")
    assert train.inputs.static[:, diuretic].tolist() == [0, 1, 1]
    # The second patient's window starts a day before their record, next to the first one's rows.
    values, mask, _ = test.inputs.dense()
    assert (values[0, 0].item(), mask[0, 0].item()) == (0, False)
    assert train.inputs.day_values.data_ptr() == test.inputs.day_values.data_ptr()


def test_who_fails_and_who_cannot_be_called_negative(mimic):
    """Visits run from day 10 to day 737, and the horizon ends on day 837."""
    visits = {0: 9, 10: 1, 100: 2, 101: 2.5, 737: 7, 738: 9}
    for subject_id in range(1, 6):
        patient(mimic, subject_id, visits)
    mimic.lab(1, 24 * 837, CREATININE, 1)
    mimic.lab(2, 24 * 836, CREATININE, 1)
    diagnose(mimic, 3, "N186", 10, day=837)
    diagnose(mimic, 4, "N186", 10, day=838)
    diagnose(mimic, 5, "Z940", 10, day=737)
    patient(mimic, 6, {10: 1, 900: 1})
    patient(mimic, 7, visits, age=12)
    diagnose(mimic, 1, "I509", 10, day=200)
    study = mimic.study(kind="kidney-failure", concepts=["creatinine"], horizon_days=100)
    build(study, only="visits_tensors")
    cohort = table(study, "tasks/m/main/cohort")
    assert cohort["subject_id", "label"].rows() == [(1, 0), (3, 1), (4, 0)]
    assert table(study, "tasks/m/main/attrition")["removed"].to_list() == [0, 1, 1, 0, 1, 1]
    first = table(study, "tasks/m/main/visits").filter(example=0)
    assert first["creatinine"].to_list() == [1.5, 2.5, *[None] * 5, 7]
    assert first["heart_failure"].to_list() == [0, 0, 1, 1, 1, 1, 1, 1]
    assert first["admission"].to_list() == [0, 0, 1, 0, 0, 0, 0, 0]
    saved = torch.load(study.parent / "work/tasks/m/main/visits.pt", weights_only=True)
    assert saved["values"].shape[:2] == (3, 8) and saved["subject_id"] == [1, 3, 4]


def test_death_first_is_no_failure_and_a_sustained_low_egfr_is_one(mimic):
    """Visits run from day 10 to day 737, and the horizon ends on day 1,102."""
    visits = {10: 1, 200: 1}
    for person, died in [(1, 1102), (2, 1103), (3, 737)]:
        patient(mimic, person, visits)
        mimic.rows["patients"][-1]["dod"] = at(24 * died).date()
    patient(mimic, 4, visits | {800: 5, 890: 5})
    patient(mimic, 5, visits | {800: 5, 889: 5, 1102: 1})
    patient(mimic, 6, visits | {800: 5, 850: 1, 890: 5, 1102: 1})
    patient(mimic, 7, visits | {600: 5, 700: 5})
    study = mimic.study(kind="kidney-failure", concepts=["creatinine"], horizon_days=365)
    build(study, until="cohort")
    cohort, excluded = (table(study, f"tasks/m/main/{name}") for name in ("cohort", "excluded"))
    assert cohort["subject_id", "label"].rows() == [(1, 0), (4, 1), (5, 0), (6, 0)]
    assert [(who, why[:15]) for who, why in excluded.rows()] == [
        (2, "outcome unknown"),
        (3, "died by the las"),
        (7, "kidney failure "),
    ]


def test_dialysis_in_eicus_fluid_chart(tmp_path):
    eicu = Eicu(tmp_path)
    cells = [("Dialysis (ml)|Out", 2000), ("Output (ml)|Hemofiltration", 90)]
    cells += [("Dialysis (ml)|Out", 0), ("Intake (ml)|CL Flush: Non-Tunneled dialysis", 10)]
    for stay, (cell, volume) in enumerate(cells, start=1):
        eicu.stay(stay)
        row = {"intakeoutputoffset": 5, "cellpath": f"I&O|{cell}", "cellvaluenumeric": volume}
        eicu.add("intakeOutput", patientunitstayid=stay, **row)
    build(study := eicu.study(**FORECAST), only="conditions")
    found = table(study, "sources/main/conditions").filter(condition="recent_dialysis")
    assert found["subject_id"].to_list() == ["002-1", "002-2"]


# The Elixhauser lists of Quan et al., 2005: ICD-9, then ICD-10.
QUAN = {
    "hypertension": ("401 402 403 404 405", "I10 I11 I12 I13 I15"),
    "diabetes": ("2500 2504 2509", "E100 E119 E122 E135 E148"),
    "heart_failure": (
        "39891 40201 40211 40291 40401 40403 40411 40413 40491 40493 4254 4259 428",
        "I099 I110 I130 I132 I255 I420 I425 I429 I43 I50 P290",
    ),
    "ckd|long_term_dialysis|transplant": (
        "40301 40311 40391 40402 40403 40412 40413 40492 40493 585 586 5880 V420 V451 V56",
        "I120 I131 N18 N19 N250 Z490 Z491 Z492 Z940 Z992",
    ),
}


@pytest.mark.parametrize("names", QUAN)
def test_conditions_hold_the_published_codes_and_not_their_neighbours(names):
    neighbours = ("406 40200 4253 5881 249", "I14 I119 I421 N20 E15")
    for system, codes, others in zip(("icd9", "icd10"), QUAN[names], neighbours, strict=True):
        pattern = "|".join(condition_sets()[name][system] for name in names.split("|"))
        assert all(re.match(pattern, code) for code in codes.split())
        matched = {code for code in others.split() if re.match(pattern, code)}
        assert matched == (
            {"40200", "I119"} & set(others.split()) if names == "hypertension" else set()
        )


def test_eicu_cannot_supply_kidney_failure(tmp_path):
    with pytest.raises(UserError, match="no follow-up in eicu"):
        build(Eicu(tmp_path).study(kind="kidney-failure"))


@pytest.mark.parametrize("kind", ["kidney-forecast", "kidney-failure"])
def test_row_order_threads_and_shards_do_not_change_the_outputs(
    tmp_path, synthetic, kind, monkeypatch
):
    task = {"kind": kind, "models": ["lightgbm"], "settings": {}, "concepts": ["creatinine", "bun"]}
    first = small_study(tmp_path / "a", synthetic, {"threads": 1}, **task)
    second = small_study(tmp_path / "b", synthetic, **task)
    for path in second.parent.glob("mimic/hosp/*.csv.gz"):
        edit_raw(path, pl.DataFrame.reverse)
    build(first)
    monkeypatch.setattr("icuflow.pipeline.shards._ROWS_PER_GB", 2000)
    build(second)
    assert outputs(first) == outputs(second)

"""Hand-worked stays. Each leaves the unit at hour 100, so its horizon ends at hour 172."""

import polars as pl
import pytest
import torch

import icuflow
from icuflow.errors import UserError
from tests.clinic import clinic_study
from tests.handmade import CREATININE, HEART_RATE, Eicu, Mimic, at
from tests.studies import assert_same_scores, build, edit_raw, small_study, table

KIND = {"kind": "readmission"}


def comes_back(mimic, person, hour):
    times = {"intime": at(hour), "outtime": at(hour + 10)}
    mimic.add("icustays", subject_id=person, hadm_id=person, stay_id=100 + person, **times)


@pytest.fixture
def mimic(tmp_path):
    mimic = Mimic(tmp_path)
    for person, stay in enumerate(
        [
            {},
            {},
            {"dies": 172, "end": 172},
            {"dies": 173, "end": 173},
            {"end": 110},
            {"dies": 99, "end": 99},
            {"end": None, "flag": ""},
            {"end": None, "flag": ""},
            {"leaves": None},
        ],
        start=1,
    ):
        mimic.person(person, **stay)
    comes_back(mimic, 1, 172)
    comes_back(mimic, 2, 173)
    times = {"intime": at(130), "outtime": at(140)}  # from home, in another admission
    mimic.add("admissions", subject_id=5, hadm_id=50, admittime=at(128), dischtime=at(300))
    mimic.add("icustays", subject_id=5, hadm_id=50, stay_id=105, **times)
    mimic.lab(7, 180, CREATININE, 1)
    mimic.lab(8, 120, CREATININE, 1)
    return mimic


def test_who_returns_who_does_not_and_who_is_lost(mimic):
    build(study := mimic.study(**KIND), until="cohort")
    cohort = table(study, "tasks/m/main/cohort")
    assert cohort["subject_id", "label"].rows() == [(1, 1), (2, 0), (3, 1), (4, 0), (5, 0), (7, 0)]
    # Person 5 was home before person 8 was lost. The five who stayed longer stand for that one.
    assert (cohort["weight"] / cohort["weight"].min()).to_list() == pytest.approx(
        [1.2, 1.2, 1.2, 1.2, 1, 1.2]
    )
    reasons = dict(table(study, "tasks/m/main/excluded")["stay_id", "reason"].rows())
    assert [reasons[id][:11] for id in (6, 8, 9, 101)] == [
        *("died in the", "record ends", "not yet dis", "not the per"),
    ]


@pytest.mark.parametrize("kind", ["readmission", "icu-mortality"])
def test_later_stays_stay_in_their_persons_split(tmp_path, synthetic, kind):
    build(study := small_study(tmp_path, synthetic, kind=kind, stays="all"), until="cohort")
    rows = table(study, "tasks/m/main/partition")
    assert rows.height > rows["subject_id"].n_unique() == rows.n_unique(["subject_id", "fold"])


def test_the_window_is_the_end_of_the_stay(mimic):
    for hour in (75, 76, 100, 101):
        mimic.chart(1, hour, HEART_RATE, hour)
    mimic.lab(1, 99, CREATININE, 2, stored=101)
    study = mimic.study(**KIND, window_hours=24, concepts=["heart_rate", "creatinine"])
    build(study, only=("main/observations",))
    seen = table(study, "tasks/m/main/observations").rows()
    assert seen == [(1, "heart_rate", 0, 76), (1, "heart_rate", 24, 100)]


def test_in_eicu_a_step_down_unit_or_a_transfer_is_no_return(tmp_path):
    eicu = Eicu(tmp_path)
    for person, (kind, gap) in enumerate(
        [("stepdown/other", 0), ("transfer", 0), ("readmit", 900)]
    ):
        eicu.stay(person, unitdischargeoffset=1000)
        later = {"uniquepid": f"002-{person}", "patienthealthsystemstayid": person}
        offsets = {"hospitaladmitoffset": -1100 - gap, "hospitaldischargeoffset": 8000 - gap}
        eicu.stay(10 + person, unitstaytype=kind, **later, **offsets)
    build(study := eicu.study(**KIND), until="cohort")
    assert table(study, "tasks/m/main/cohort")["stay_id", "label"].rows() == [
        (0, 0),
        (1, 0),
        (2, 1),
    ]


def test_a_source_that_ends_with_the_stay_is_refused(tmp_path):
    with pytest.raises(UserError, match="does not record what follows a stay"):
        build(clinic_study(tmp_path, **KIND))


def test_nothing_after_leaving_the_unit_is_an_input(tmp_path, synthetic):
    study = small_study(tmp_path, synthetic, **KIND)
    study.write_text(study.read_text().replace('"lactate"', '"lactate", "sofa", "on_antibiotic"'))
    names = ("hourly", "graphs", "summary")

    def inputs():
        build(study, only=("main/hourly_tensors", "main/graphs", "main/summary"))
        files = [torch.load(tmp_path / f"work/tasks/m/main/{name}.pt") for name in names]
        return [x for file in files for x in file.values() if torch.is_tensor(x)]

    before, events = inputs(), table(study, "sources/main/events")
    ends = table(study, "tasks/m/main/examples").select(
        pl.col("subject_id").cast(str), end=pl.col("predicted_at").dt.to_string("%F %T")
    )
    for name, time in [
        ("icu/chartevents", "charttime"),
        ("icu/inputevents", "starttime"),
        ("hosp/labevents", "storetime"),
        ("hosp/prescriptions", "starttime"),
    ]:
        edit_raw(
            tmp_path / f"mimic/{name}.csv.gz",
            lambda r: r.join(ends, "subject_id", "left").remove(pl.col(time) > pl.col("end")),  # noqa: B023
        )
    torch.testing.assert_close(inputs(), before, rtol=0, atol=0, equal_nan=True)
    assert table(study, "sources/main/events").height < events.height


def test_it_is_reported_scored_explained_and_exported(tmp_path, synthetic):
    build(study := small_study(tmp_path, synthetic, **KIND, stays="all"))
    assert "predicted on leaving the unit" in (tmp_path / "work/tasks/m/report.html").read_text()
    expected = table(study, "tasks/m/predictions").filter(split="test")
    model = icuflow.load_model(tmp_path / "work/tasks/m/models/logistic")
    assert_same_scores(
        expected, model.predict("mimic-iv", tmp_path / "mimic", anyway=True).predictions
    )
    examples = table(study, "tasks/m/main/examples")
    returning = examples.filter(pl.col("subject_id").is_duplicated())[0, "subject_id"]
    assert icuflow.explain(study, returning).exists()
    icuflow.export(study, tmp_path / "meds")
    labels = pl.read_parquet(tmp_path / "meds/labels/outcome/0.parquet")
    assert labels["boolean_value"].sum() == examples["label"].sum() > 0

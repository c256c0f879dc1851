"""A bundle knows what it can score."""

import shutil
from datetime import timedelta

import polars as pl
import pytest

import icuflow
from tests.clinic import ARRIVAL, clinic, clinic_study, save, times
from tests.studies import build, summary

EVENTS, PATIENTS = clinic(40, seed=1, first_id=1000)
ONE = pl.col("subject_id") == 1000


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    build(study := clinic_study(tmp_path_factory.mktemp("clinic")), only="models/logistic")
    return study.parent / "work/tasks/m/models/logistic"


@pytest.fixture(params=["frames", "files"])
def score(request, bundle, tmp_path):
    model = icuflow.load_model(bundle)

    def from_files(events, patients, **options):
        return model.predict("table", save(tmp_path, events, patients), **options)

    return model.predict_frames if request.param == "frames" else from_files


def test_the_profile_and_the_card_describe_the_training_patients(bundle):
    profile = icuflow.load_model(bundle).profile
    lactate = profile.inputs["lactate"]
    assert (lactate.unit, lactate.coverage, lactate.is_key) == ("mmol/L", 0.92, True)  # 130 of 140
    assert lactate.usual.typical == pytest.approx(2, rel=0.1)
    assert not profile.inputs["glucose"].is_key
    assert (profile.people, profile.fewest_steps) == (140, 21)
    card = (bundle / "model-card.md").read_text()
    assert card.startswith("# Death in hospital, predicted at hour 48")
    assert "| lactate | mmol/L | yes | 92% | 1." in card and "- AUROC: 0." in card
    assert "It scores patients aged 18 to 105." in card


def test_patients_like_the_training_patients_are_scored_without_a_word(score):
    scores = score(EVENTS, PATIENTS.drop("died"))
    assert (scores.predictions.height, scores.unscored.height, scores.notes) == (40, 0, [])


@pytest.mark.parametrize("people", [1, 40])
def test_names_that_match_no_input_are_refused_even_anyway(score, people):
    renamed = EVENTS[: 40 * people].with_columns(concept="lab_" + pl.col("concept"))
    with pytest.raises(
        icuflow.UserError, match=r"They have lab_creatinine, .* it takes .*creatinine"
    ):
        score(renamed, PATIENTS[:people], anyway=True)


@pytest.mark.parametrize(
    ("events", "patients", "message"),
    [
        (EVENTS.remove(concept="lactate"), PATIENTS, "Key inputs are absent: lactate."),
        (times(EVENTS, "glucose", 1 / 18), PATIENTS, "Another unit: glucose.*mmol/L"),
        (times(EVENTS, "creatinine", 88.4), PATIENTS, "Another unit: creatinine.*mol/L"),
        (times(EVENTS, "marker", 10), PATIENTS, "marker looks like another unit"),
        (times(EVENTS, "lactate", 3), PATIENTS, "Another population: lactate lie far"),
        (EVENTS, PATIENTS.with_columns(age=7), "Another population: most are not among .* aged 18"),
        (EVENTS, PATIENTS.drop("age"), "Another population: most are of unknown age"),
        (EVENTS.clear(), PATIENTS, "Nobody has a value of any input"),
    ],
)
def test_unlike_data_are_refused_or_marked(score, events, patients, message):
    with pytest.raises(icuflow.UserError, match=message):
        score(events, patients)
    marked = score(events, patients, anyway=True).predictions
    assert marked.height == 40 and marked["caution"].str.contains(message).all()


def test_a_stated_unit_gives_the_same_scores(score):
    expected = score(EVENTS, PATIENTS).predictions["prediction"]
    found = score(times(EVENTS, "creatinine", 88.4), PATIENTS, units={"creatinine": "µmol/l"})
    assert found.predictions["prediction"].to_list() == pytest.approx(expected.to_list(), abs=1e-3)


def test_milder_drift_is_reported_with_the_scores(score):
    scores = score(times(EVENTS, "heart_rate", 1.3).remove(concept="glucose"), PATIENTS)
    assert scores.predictions.height == 40
    assert "much rarer than in training: glucose" in scores.notes[0]
    assert "in standard deviations: heart_rate +1." in scores.notes[1]
    assert scores.drift.filter(concept="glucose")["training_coverage", "coverage"].row(0) == (
        0.92,
        0,
    )


@pytest.mark.parametrize("among", [ONE, pl.lit(True)], ids=["alone", "in a cohort"])
@pytest.mark.parametrize(
    ("kept", "age", "reason"),
    [
        (pl.lit(False), 60, "no value of any input"),
        (
            pl.col("time") < ARRIVAL + timedelta(hours=2),
            60,
            "too short a record: its values span under 21",
        ),
        (pl.col("concept") == "glucose", 60, "too few of the inputs that matter"),
        (pl.lit(True), 9, "not among the patients aged 18 to 105"),
    ],
)
def test_a_patient_who_cannot_be_scored_has_the_reason(score, among, kept, age, reason):
    events = EVENTS.filter(among, ~ONE | kept)
    patients = PATIENTS.filter(among).with_columns(age=pl.when(ONE).then(age).otherwise("age"))
    scores = score(events, patients)
    assert scores.predictions.height == patients.height - 1
    [(person, _, found)] = scores.unscored.rows()
    assert person == 1000 and found.startswith(reason)
    cautions = score(events, patients, anyway=True).predictions["caution"]
    assert cautions[0].startswith(reason) and cautions.count() == 1


def test_one_patients_unit_is_doubted_only_where_it_shows(score):
    events, patient = EVENTS.filter(ONE), PATIENTS.filter(ONE)
    for concept, factor in {"creatinine": 88.4, "marker": 1000}.items():
        with pytest.raises(icuflow.UserError, match=f"Another unit: {concept}"):
            score(times(events, concept, factor), patient)
    very_ill = times(times(events, "creatinine", 8), "lactate", 6)
    assert score(very_ill, patient).predictions["is_above_threshold"].item()


def test_the_makers_cohort_query_says_whom_the_bundle_is_for(tmp_path):
    query = "SELECT stay_id FROM stays JOIN patients USING (subject_id) WHERE age % 4 > 0"
    build(clinic_study(tmp_path, cohort_sql=query), only="models/logistic")
    model = icuflow.load_model(tmp_path / "work/tasks/m/models/logistic")
    scores = model.predict_frames(EVENTS, PATIENTS)
    assert scores.unscored["subject_id"].equals(
        PATIENTS.filter(pl.col("age") % 4 == 0)["subject_id"]
    )
    with pytest.raises(icuflow.UserError, match="most are not selected by the model's cohort_sql"):
        model.predict_frames(EVENTS, PATIENTS.with_columns(age=40))


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (times(EVENTS, "marker", 10), "units_are_as_in_training failed: marker looks like another"),
        (EVENTS.with_columns(concept=pl.lit("pulse")), "inputs_are_shared failed"),
    ],
)
def test_external_validation_stops_for_a_wrong_unit_or_no_shared_input(tmp_path, events, message):
    save(tmp_path / "far", events, PATIENTS)
    with pytest.raises(icuflow.UserError, match=message):
        build(clinic_study(tmp_path, external=["far"]), only="far/scores/logistic")


def test_external_validation_reports_another_population(tmp_path):
    events = times(EVENTS, "creatinine", 3).remove(concept="lactate")
    save(tmp_path / "far", events, PATIENTS.with_columns(age=7))
    build(study := clinic_study(tmp_path, external=["far"]))
    [note] = summary(study, "tasks/m/far/shift.json").notes
    assert all(name in note for name in ("lactate", "age -", "creatinine +"))
    assert (
        "medians that differ from training" in (tmp_path / "work/tasks/m/report.html").read_text()
    )


def test_a_cut_altered_or_missing_file_is_named(tmp_path):
    build(clinic_study(tmp_path, models=["logistic", "lightgbm"]), only="models/ensemble")
    bundle = shutil.copytree(tmp_path / "work/tasks/m/models/ensemble", tmp_path / "copy")
    files = [x for x in bundle.rglob("*.*") if x.name not in ("manifest.json", "checksums.json")]
    assert len(files) == 16
    for file in files:
        whole = file.read_bytes()
        for content in (whole[: len(whole) // 2], whole.replace(b"e", b"a", 1), None):
            file.unlink() if content is None else file.write_bytes(content)
            with pytest.raises(icuflow.UserError, match=rf"{file} is missing|copy is not a whole"):
                icuflow.load_model(bundle)
        file.write_bytes(whole)
    assert (
        icuflow.load_model(bundle / "lightgbm").predict_frames(EVENTS, PATIENTS).predictions.height
    )


def test_a_loaded_model_is_a_snapshot(tmp_path):
    build(clinic_study(tmp_path), only="models/logistic")
    folder = tmp_path / "work/tasks/m/models/logistic"
    expected = icuflow.load_model(folder).predict_frames(EVENTS, PATIENTS).predictions
    unused = icuflow.load_model(folder)
    build(clinic_study(tmp_path, split_seed=3, exclude_concepts=["lactate"]), only="logistic")
    assert (
        not icuflow.load_model(folder).predict_frames(EVENTS, PATIENTS).predictions.equals(expected)
    )
    shutil.rmtree(folder)
    assert unused.predict_frames(EVENTS, PATIENTS).predictions.equals(expected)

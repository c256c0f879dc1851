"""A user's own labels, and models of a number."""

from datetime import timedelta

import polars as pl
import pytest

import icuflow
from icuflow.errors import UserError
from tests.clinic import ARRIVAL, clinic, clinic_study
from tests.handmade import CREATININE, Mimic, at
from tests.studies import assert_same_scores, build, cli, small_study, table

CLEAN = f"subject_id,prediction_time,label\n1,{at(10)},1\n1,{at(400)},0\n2,{at(5)},0\n"


@pytest.fixture
def mimic(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1)
    mimic.person(2, dies=150, end=150)
    for hour, value in ((1, 1), (9, 2), (11, 3), (395, 4)):
        mimic.lab(1, hour, CREATININE, value)
    mimic.lab(1, 9.5, CREATININE, 9, stored=10.5)
    return mimic


def with_labels(mimic, text, **task):
    (mimic.folder / "labels.csv").write_text(text)
    return mimic.study(kind="custom", labels="labels.csv", window_hours=6, **task)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "My labels\n\n" + CLEAN.upper().replace(",1\n", ",Yes\n").replace(",", ";") + ";;\n",
        CLEAN + f"1,{at(10)},1\n2,{at(160)},1\n3,{at(5)},1\n2,{at(6)},\n",
    ],
)
def test_each_example_sees_only_what_was_known_in_its_window(mimic, text):
    study = with_labels(mimic, text, concepts=["creatinine"])
    build(study, only="main/observations")
    rows = table(study, "tasks/m/main/examples")["subject_id", "stay_id", "hour", "label"].rows()
    assert rows == [(1, 1, 10, 1), (1, None, None, 0), (2, 2, 5, 0)]
    assert table(study, "tasks/m/main/observations")["example", "value"].rows() == [(0, 2), (1, 4)]


def test_a_query_or_meds_labels_give_the_same_and_an_edit_is_seen(mimic, tmp_path):
    def examples(study):
        build(study, "cohort")
        return table(study, "tasks/m/main/examples")["subject_id", "predicted_at", "label"].rows()

    expected = examples(with_labels(mimic, CLEAN))
    assert examples(with_labels(mimic, CLEAN.replace(",1\n", ",0\n"))) != expected
    (shards := tmp_path / "labels/train").mkdir(parents=True)
    rows = pl.DataFrame(expected, ["subject_id", "prediction_time", "boolean_value"], orient="row")
    rows = rows.with_columns(pl.col("boolean_value") == 1, float_value=pl.lit(None, pl.Float32))
    rows[:1].write_parquet(shards / "0.parquet")
    rows[1:].write_parquet(shards / "1.parquet")
    assert examples(mimic.study(kind="custom", labels="labels")) == expected
    query = """SELECT subject_id, intime + to_hours(h) AS prediction_time, h = 10 AS label
        FROM stays
        JOIN (VALUES (1, 10), (1, 400), (2, 5)) AS t (subject_id, h) USING (subject_id)"""
    assert examples(mimic.study(kind="custom", examples_sql=query)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + f"1,{at(10)},0\n", "two different labels"),
        (CLEAN + "1,,0\n", "no prediction_time"),
        (CLEAN + "1,soon,0\n", "prediction_time"),
        (CLEAN + f"1,{at(11)},2.5\n", 'label_type = "number"'),
        (CLEAN.replace("label", "outcome"), "needs a column named label"),
        (CLEAN.replace(":00,", ":00+02:00,"), "offset from UTC"),
    ],
)
def test_bad_labels_name_the_cause(mimic, text, message):
    with pytest.raises(UserError, match=message):
        build(with_labels(mimic, text), "cohort")


def test_models_learn_a_number_in_its_unit_and_score_at_given_times(tmp_path, page):
    events, _ = clinic()
    last_day = events.filter(pl.col("time") > ARRIVAL + timedelta(hours=24), concept="glucose")
    labels = last_day.group_by("subject_id").agg(label=pl.col("value").mean())
    labels = labels.with_columns(prediction_time=ARRIVAL + timedelta(hours=24))
    labels.write_parquet(tmp_path / "labels.parquet")
    task = {"kind": "custom", "labels": "labels.parquet", "label_type": "number", "bin_hours": 6}
    task |= {"models": ["logistic", "lightgbm", "gru"], "trusted_inputs": ["glucose"]}
    task["settings"] = {"gru": {"epochs": 60, "patience": 60, "input_dropout": 0}}
    build(study := clinic_study(tmp_path, **task, window_hours=24, validation_share=0.3))
    metrics = table(study, "tasks/m/metrics").filter(split="test")
    assert metrics.filter(metric="skill")["value"].min() > 0.4

    model = icuflow.load_model(tmp_path / "work/tasks/m/models/ensemble")
    with pytest.raises(UserError, match="at the times that you give"):
        model.predict("table", tmp_path / "data")
    labels.drop("label").write_csv(tmp_path / "times.csv")
    scores = model.predict("table", tmp_path / "data", times=tmp_path / "times.csv").predictions
    tested = table(study, "tasks/m/predictions").filter(model="ensemble", split="test")
    assert_same_scores(tested.drop("hour"), scores)

    loaded = icuflow.load_hourly(study)
    assert loaded.label.tolist() == pytest.approx(labels.sort("subject_id")["label"].to_list())
    page.goto(icuflow.explain(study, tested[0, "subject_id"]).as_uri())
    assert page.evaluate("data.course.values") == pytest.approx([tested[0, "prediction"]], 1e-4)
    assert "The true number" in page.inner_text(".cards")


def test_the_hours_left_are_reported_scored_explained_and_exported(tmp_path, synthetic, page):
    task = {"kind": "length-of-stay", "every_hours": 12, "horizon_hours": 168}
    build(study := small_study(tmp_path, synthetic, **task, models=["lightgbm"]))
    assert "The hours left in the unit" in (tmp_path / "work/tasks/m/report.html").read_text()
    new = ("--kind", "mimic-iv", "--path", tmp_path / "mimic", "--anyway")
    out = tmp_path / "out.parquet"
    cli("predict", tmp_path / "work/tasks/m/models/lightgbm", *new, "--out", out, check=True)
    tested = table(study, "tasks/m/predictions").filter(split="test")
    assert_same_scores(tested, pl.read_parquet(out))
    assert 0 <= tested["low"].min() < tested["high"].max() <= 168

    page.goto(icuflow.explain(study, tested.sort("hour")[-1, "stay_id"]).as_uri())
    assert page.locator("h2").all_inner_texts()[:2] == ["The prediction over time", "Treatments"]
    icuflow.export(study, tmp_path / "meds")
    exported = pl.read_parquet(tmp_path / "meds/labels/outcome/0.parquet")["float_value"]
    assert exported.sum() == pytest.approx(table(study, "tasks/m/main/examples")["number"].sum())

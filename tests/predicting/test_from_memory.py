"""Frames in memory get the scores that files get, which are the pipeline's own."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import icuflow
from icuflow.predicting import model as model_module
from tests.clinic import ARRIVAL, clinic, clinic_study
from tests.studies import QUICK, assert_same_scores, build, table

MORE = {"urine": (0, 400), "gcs_eye": (1, 4), "gcs_verbal": (1, 5), "gcs_motor": (1, 6)}


def untidy(people, seed):
    """With volumes, parts of a derived concept, late results, repeats and impossible values."""
    random, (events, patients) = np.random.default_rng(seed), clinic(people, seed)
    rows = [
        (person, ARRIVAL + timedelta(hours=hour), name, float(random.integers(low, high + 1)))
        for person in patients["subject_id"]
        for hour in random.choice(np.arange(-8, 52, 0.5), 9).tolist()
        for name, (low, high) in MORE.items()
    ]
    events = pl.concat([events, pl.DataFrame(rows, events.schema, orient="row")])
    events = pl.concat([events, events.sample(fraction=0.05, seed=seed)])
    delay = pl.Series(random.choice([0, 0, 30, 600], events.height))
    events = events.with_columns(
        known_at=pl.col("time") + pl.duration(minutes=delay),
        value=pl.when(pl.Series(random.random(events.height) < 0.02)).then(-5).otherwise("value"),
    )
    is_open = pl.Series(random.random(people) < 0.2)
    patients = patients.with_columns(outtime=pl.when(~is_open).then("outtime"))
    return events.sample(fraction=0.9, shuffle=True, seed=seed), patients


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    (data := tmp_path_factory.mktemp("frames") / "data").mkdir()
    for name, rows in zip(("events", "patients"), untidy(120, 0), strict=True):
        rows.write_parquet(data / f"{name}.parquet")
    models = ["logistic", "lightgbm", "coi", "chirp"]
    build(study := clinic_study(data.parent, models=models, settings=QUICK), only="predictions")
    return study


@pytest.fixture(scope="module")
def model(study):
    return icuflow.load_model(study.parent / "work/tasks/m/models/ensemble")


def test_each_test_patient_alone_gets_the_pipelines_score(study, model, monkeypatch):
    monkeypatch.delattr(model_module, "read_from_files")
    assert "gcs_total" in model.profile.inputs
    expected, frames = (
        table(study, "tasks/m/predictions").filter(model="ensemble", split="test"),
        untidy(120, 0),
    )
    found = [
        model.predict_frames(*(rows.filter(subject_id=person) for rows in frames)).predictions
        for person in expected["subject_id"]
    ]
    assert_same_scores(expected, pl.concat(found))


@pytest.mark.parametrize("seed", range(1, 4))
def test_memory_and_files_agree(model, seed, monkeypatch):
    events, patients = untidy(12, seed)
    patients = patients.with_columns(
        pl.when(subject_id=3)
        .then(ARRIVAL + timedelta(hours=5))
        .otherwise("outtime")
        .alias("outtime")
    )
    found = model.predict_frames(events, patients)
    monkeypatch.setattr(model_module, "MOST_ROWS", 0)
    expected = model.predict_frames(events, patients)
    assert expected.unscored.height > 0
    for name in ("predictions", "unscored", "drift"):
        assert_frame_equal(getattr(found, name), getattr(expected, name))


def test_pandas_with_text_for_times_numbers_and_ids(model):
    events, patients = untidy(6, 5)
    expected = model.predict_frames(events, patients).predictions["prediction"]
    as_text = pl.format("id-{}", "subject_id").alias("subject_id")
    events = events.with_columns(as_text, pl.col("time").dt.strftime("%d %b %Y %H:%M")).to_pandas()
    events["value"] = [x if row % 2 else str(x) for row, x in enumerate(events["value"])]
    patients = patients.with_columns(as_text).to_pandas().set_index("subject_id")
    assert model.predict_frames(events, patients).predictions["prediction"].equals(expected)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([], "must be a Polars or pandas frame"),
        (untidy(2, 0)[0].drop("time"), "has no column time"),
    ],
)
def test_a_mistake_leaves_the_model_usable(model, events, message):
    with pytest.raises(icuflow.UserError, match=message):
        model.predict_frames(events, untidy(2, 0)[1])
    with pytest.raises(icuflow.UserError, match="lactate is given in 'stone'"):
        model.predict_frames(*untidy(2, 0), units={"lactate": "stone"})
    assert model.predict_frames(*untidy(2, 0)).predictions.height

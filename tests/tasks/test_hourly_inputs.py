"""An hourly task's windows hold nothing from the future, and serve every interface."""

import shutil

import polars as pl
import pytest
import torch

import icuflow
from icuflow.models import catalog
from icuflow.models.contract import Fit
from icuflow.models.tensor_file import TensorFile
from tests.studies import assert_same_scores, build, cli, edit_raw, small_study, table

CONCEPTS = ["heart_rate", "creatinine", "lactate", "urine", "sofa", "on_antibiotic"]
QUICK = {"epochs": 1, "examples_per_epoch": 256}
SETTINGS = {
    "gru": QUICK,
    "chirp": QUICK | {"hidden_size": 8},
    "coi": QUICK | {"layers": 1},
    "lightgbm": {"num_iterations": 20},
}
CUT_HOUR = 13
LAST = torch.tensor([-1])


@pytest.fixture(scope="module")
def study(tmp_path_factory, synthetic):
    task = {"kind": "aki", "until_hour": 30, "window_hours": 8, "concepts": CONCEPTS}
    folder = tmp_path_factory.mktemp("hourly")
    build(study := small_study(folder, synthetic, **task, models=[*SETTINGS], settings=SETTINGS))
    return study


def predicted(study, folder, **options):
    model = icuflow.load_model(study.parent / "work/tasks/m/models/ensemble")
    return model.predict("mimic-iv", folder, anyway=True, **options).predictions


def test_each_hours_risk_is_the_same_on_open_records_that_end_there(study, tmp_path):
    """The ensemble has a model of each representation."""
    cut = shutil.copytree(study.parent / "mimic", tmp_path / "mimic")
    stays = table(study, "sources/main/stays").sort("intime").unique("subject_id", keep="first")
    end = (pl.col("intime") + pl.duration(hours=CUT_HOUR)).dt.to_string("%F %T")
    ends = stays.select(pl.col("subject_id").cast(str), end=end)

    def until_the_cut(name, time, *unknown):
        def change(rows):
            rows = rows.join(ends, "subject_id").remove(pl.col(time) > pl.col("end"))
            return rows.with_columns(pl.lit(None, str).alias(name) for name in unknown)

        edit_raw(cut / f"{name}.csv.gz", change)

    until_the_cut("icu/chartevents", "charttime")
    until_the_cut("icu/outputevents", "charttime")
    until_the_cut("icu/inputevents", "starttime")
    until_the_cut("hosp/labevents", "storetime")
    until_the_cut("hosp/prescriptions", "starttime")
    until_the_cut("icu/icustays", "intime", "outtime", "los")
    until_the_cut("hosp/admissions", "admittime", "dischtime", "deathtime", "hospital_expire_flag")
    expected = table(study, "tasks/m/predictions").filter(model="ensemble", split="test")
    scores = predicted(study, cut)
    assert scores["hour"].max() == CUT_HOUR
    early = expected.filter(pl.col("hour") < CUT_HOUR)
    assert_same_scores(
        pl.concat([early, expected.join(scores, ["stay_id", "hour"], "semi")]), scores
    )


def test_latest_keeps_each_stays_last_hour(study, tmp_path):
    every = predicted(study, study.parent / "mimic")
    new = ("--kind", "mimic-iv", "--path", study.parent / "mimic", "--anyway", "--latest")
    bundle, out = study.parent / "work/tasks/m/models/ensemble", tmp_path / "out.parquet"
    cli("predict", bundle, *new, "--out", out, check=True)
    latest = pl.read_parquet(out)
    assert latest.height == every["stay_id"].n_unique()
    assert_same_scores(every.sort("hour").unique("stay_id", keep="last"), latest)


def test_the_representations_agree_with_the_grid(study):
    grid, tensors = table(study, "tasks/m/main/hourly"), study.parent / "work/tasks/m/main"
    examples = table(study, "tasks/m/main/partition").with_row_index()
    row, stay = examples.filter(hour=12)["index", "stay_id"].row(0)
    rates = grid.filter(pl.col("hour") <= 12, stay_id=stay)["heart_rate"]
    window = rates.forward_fill()[-8:]

    data = TensorFile(tensors / "summary.pt", "summary")
    values = data.all.take(torch.tensor([row])).inputs.features[0].tolist()
    found = dict(zip(data.contents["variables"], values, strict=True))
    expected = {"last": window[-1], "mean": window.mean(), "std": window.std(ddof=0)}
    expected |= {"min": window.min(), "max": window.max(), "count": rates[-8:].count()}
    expected |= {"change": window[-1] - window[0], "recent_change": window[-1] - window[1]}
    assert {name: found[f"heart_rate_{name}"] for name in expected} == pytest.approx(expected, 1e-4)

    hourly = icuflow.load_hourly(study)
    assert (hourly.stay_id[row], hourly.hour[row]) == (stay, 12)
    mask = hourly.mask[row, :, hourly.variables.index("heart_rate")]
    assert mask.tolist() == rates[-8:].is_not_null().to_list()
    assert not hourly.mask[hourly.hour == 6, :2].any()
    assert len(icuflow.load_graphs(study)) == examples.height
    assert icuflow.load_graphs(study)[row]["vital"].x.shape[1] == 6


@pytest.mark.parametrize("is_number", [False, True])
@pytest.mark.parametrize("name", catalog.names("classifiers"))
def test_every_classifier_fits_windows(study, name, is_number):
    kind = catalog.Entry("classifiers", name).load()
    file = kind.representation.replace("history", "hourly")
    data = TensorFile(study.parent / f"work/tasks/m/main/{file}.pt", kind.representation)
    train, validation = (part.at_most(200) for part in data.holding_out(0))
    if is_number:
        train.label = torch.linspace(0.01, 0.99, len(train))
    train = train if kind.takes_ranks else train.as_yes_or_no()
    settings = kind.Settings(**{"epochs": 1} if issubclass(kind, torch.nn.Module) else {})
    model = kind(settings, train.first())
    model.fit(train, validation, Fit(seed=0))
    outputs, alone = (model.predict(x.inputs) for x in (validation, validation.take(LAST)))
    assert outputs.std() > 0 and alone.item() == pytest.approx(outputs[-1].item(), abs=1e-4)


def test_a_sample_of_histories_takes_whole_stays(study):
    examples = TensorFile(study.parent / "work/tasks/m/main/hourly.pt", "history").all
    kept = examples.within(0.02, seed=0).inputs.stay.bincount()
    stays = examples.within(0.02, seed=0).for_scoring.stay.unique()
    assert 5 < len(stays) < 50 and kept.equal(examples.inputs.stay.bincount()[stays])


def test_the_report_and_export_cover_every_hour(study, tmp_path):
    report = (study.parent / "work/tasks/m/report.html").read_text()
    assert "The baseline &#39;hour&#39;" in report and "predicted every hour" in report
    icuflow.export(study, tmp_path / "meds")
    labels = pl.read_parquet(tmp_path / "meds/labels/outcome/0.parquet")
    examples = table(study, "tasks/m/main/examples")
    assert labels.height == examples.height
    assert labels["boolean_value"].sum() == examples["label"].sum() > 0


def test_a_stays_page_shows_its_risk_over_time(study, page):
    rows = table(study, "tasks/m/predictions").filter(model="lightgbm", split="test")
    stay = rows.filter(stay_id=rows.filter(label=1)[0, "stay_id"])
    page.goto(icuflow.explain(study, stay[0, "subject_id"], model="lightgbm").as_uri())
    course = page.evaluate("data.course")
    assert course["times"] == stay["hour"].to_list()
    assert course["values"] == pytest.approx((100 * stay["prediction"]).to_list(), 1e-3)
    assert page.locator("h2").all_inner_texts()[:2] == ["The risk over time", "Treatments"]

"""The example studies on the open data, against independent figures and SQL."""

import json
import re
from pathlib import Path

import duckdb
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score

import icuflow
from tests.browser import headings, opened
from tests.publisher import follow_the_first_study
from tests.studies import ROOT, assert_same_scores, build


def example(folder, real_data, name, extra=""):
    (folder / "examples").mkdir()
    (folder / "data").symlink_to(real_data)
    study = folder / "examples" / f"{name}.toml"
    study.write_text((ROOT / "examples" / study.name).read_text() + extra)
    return study, folder / "work" / name


def assert_hourly(work, source, concept, query, stays=None):
    """With `stays`, only theirs, and only in the hours for which the query has a value."""
    expected = duckdb.sql(query).pl().sort("stay_id", "hour")
    hourly = pl.read_parquet(work / f"tasks/mortality/{source}/hourly.parquet")
    found = hourly.drop_nulls(concept).sort("stay_id", "hour")
    expected = expected.join(hourly, on="stay_id", how="semi")
    if stays is not None:
        expected = expected.join(stays, on="stay_id", how="semi")
        found = found.join(expected, on=["stay_id", "hour"], how="semi")
    assert found.height > 100
    assert found["stay_id", "hour"].rows() == expected["stay_id", "hour"].rows()
    assert found[concept].to_list() == pytest.approx(expected["value"].to_list(), abs=1e-3)


@pytest.mark.slow
def test_the_open_demos(tmp_path, real_data, page):
    quick = "seeds = [42]\nsettings = { coi.epochs = 3, chirp.epochs = 3 }\n"
    study, work = example(tmp_path, real_data, "open-demos", quick)
    build(study)
    assert "External results: eicu" in headings(page, work / "tasks/mortality/report.html")
    for source in ("mimic", "eicu"):
        stay = pl.read_parquet(work / f"tasks/mortality/{source}/cohort.parquet")[0, "stay_id"]
        assert "Chain of influence in coi" in headings(page, icuflow.explain(study, stay))

    cohort = pl.read_parquet(work / "tasks/mortality/mimic/cohort.parquet")
    assert (cohort.height, cohort["label"].sum()) == (53, 7)
    events = pl.read_parquet(work / "sources/mimic/events.parquet")
    assert events.filter(concept="creatinine").height == 3003
    stays = pl.read_parquet(work / "sources/eicu/stays.parquet")
    rows = pl.read_parquet(work / "sources/eicu/unit_stays.parquet")
    assert (stays["subject_id"].n_unique(), rows.height) == (1841, 2520)
    assert ((rows["ends_at"] - rows["starts_at"]).dt.total_hours() >= 48).sum() == 932
    seen = pl.read_parquet(work / "tasks/mortality/mimic/observations.parquet")
    stays_with = dict(seen.group_by("concept").agg(pl.col("stay_id").n_unique()).rows())
    assert (stays_with["height"], stays_with["weight"]) == (35, 52)
    assert events.filter(concept="troponin_t").height == 278

    predictions = pl.read_parquet(work / "tasks/mortality/predictions.parquet")
    metrics = pl.read_parquet(work / "tasks/mortality/metrics.parquet").filter(metric="auroc")
    assert set(metrics["model"]) == {"logistic", "lightgbm", "coi", "chirp", "ensemble"}
    assert set(metrics["source", "split"].rows()) == {
        ("mimic", "validation"),
        ("mimic", "test"),
        ("eicu", "external"),
    }
    for model, split, value in metrics["model", "split", "value"].rows():
        part = predictions.filter(model=model, split=split)
        assert value == pytest.approx(roc_auc_score(part["label"], part["prediction"]))

    def mimic(name):
        return f"read_csv('{real_data}/mimic-iv-demo/{name}.csv.gz', sample_size = -1)"

    def in_window(name, join, condition, value):
        return f"""
            SELECT s.stay_id,
                least(greatest(date_diff('second', intime, charttime), 0) // 3600, 47) AS hour,
                {value} AS value
            FROM {mimic(name)} JOIN {mimic("icu/icustays")} s USING ({join})
            WHERE charttime BETWEEN intime - INTERVAL 6 HOUR AND intime + INTERVAL 48 HOUR
                AND {condition}
            GROUP BY ALL"""

    rate = "itemid = 220045 AND valuenum > 0 AND valuenum < 300"
    lab = "itemid = 50912 AND valuenum > 0 AND storetime <= intime + INTERVAL 48 HOUR"
    celsius = "if(valuenum > 60, (valuenum - 32) * 5 / 9, valuenum)"
    warmth = f"itemid IN (223761, 223762) AND {celsius} BETWEEN 25 AND 46"
    for concept, *query in [
        ("heart_rate", "icu/chartevents", "stay_id", rate, "avg(valuenum)"),
        ("temperature", "icu/chartevents", "stay_id", warmth, f"avg({celsius})"),
        ("creatinine", "hosp/labevents", "subject_id", lab, "avg(valuenum)"),
    ]:
        assert_hourly(work, "mimic", concept, in_window(*query))

    eicu = real_data / "eicu-demo"
    medians = f"""
        SELECT patientunitstayid AS stay_id, observationoffset // 60 AS hour,
            median(heartrate) AS value
        FROM read_csv('{eicu}/vitalPeriodic.csv.gz', sample_size = -1)
        WHERE observationoffset BETWEEN 60 AND 2879 AND heartrate BETWEEN 1 AND 299 GROUP BY ALL"""
    single = rows.filter(pl.len().over("admission_id") == 1)
    assert_hourly(work, "eicu", "heart_rate", medians, single)
    revisions = f"""
        SELECT stay_id, least(drawn // 60, 47) AS hour, avg(result) AS value FROM (
            SELECT patientunitstayid AS stay_id, labresultoffset AS drawn, max(labresult) AS result
            FROM (
                FROM read_csv('{eicu}/lab.csv.gz', sample_size = -1)
                WHERE labname = 'creatinine' AND labresultrevisedoffset <= 2880
                QUALIFY labresultrevisedoffset = max(labresultrevisedoffset)
                    OVER (PARTITION BY patientunitstayid, labresultoffset))
            GROUP BY ALL HAVING count(DISTINCT labresult) = 1)
        WHERE drawn BETWEEN 60 AND 2880 AND result BETWEEN 0.1 AND 66 GROUP BY ALL"""
    assert_hourly(work, "eicu", "creatinine", revisions, single)


@pytest.mark.slow
def test_the_first_study_on_challenge_2012(tmp_path, real_data, page, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = 'models = ["lightgbm", "coi"]\nsettings.coi.epochs = 3\n'
    said = follow_the_first_study("docs/first-study.md", real_data, quick)
    study, work = "study.toml", tmp_path / "work"
    assert said["status"].startswith("0 will run") and "8,000 people in meds" in said["export"]
    assert "Timeline" in headings(page, Path(said["explain"].removeprefix("Page: ").strip()))
    cohort = pl.read_parquet(work / "tasks/mortality/challenge/cohort.parquet")
    sizes = cohort.group_by("group").agg(pl.len(), pl.col("label").sum()).sort("group")
    assert sizes.rows() == [("set-a", 4000, 554), ("set-b", 4000, 568)]
    metrics = pl.read_parquet(work / "tasks/mortality/challenge/scores/lightgbm.metrics.parquet")
    assert metrics.filter(split="test", metric="auroc")["value"].item() >= 0.86
    folder = work / "tasks/mortality"
    deletions = json.loads((folder / "explanations/coi.json").read_text())["deletions"][2:]
    assert all(row["highest"]["low"] > 3 * row["lowest"]["high"] for row in deletions)
    assert headings(page, folder / "report.html") == [
        *("Cohort", "Missingness", "Test results", "Training", "Subgroups", "Explanations"),
        *("Leakage audit", "Methods", "Provenance", "Appendix: the ledger"),
    ]

    expected = pl.read_parquet(folder / "predictions.parquet").filter(split="test")
    too_little = pl.col("stay_id").is_in(
        pl.read_parquet("risks.unscored.parquet")["stay_id"].implode()
    )
    scored = expected.filter(~too_little, model="ensemble")
    assert scored.height > 3970
    assert_same_scores(scored, pl.read_parquet("risks.parquet"))

    patient = expected.filter(model="coi").row(0, named=True)
    with opened(page, icuflow.explain(study, patient["stay_id"], model="coi")):
        assert page.locator(".cards b").first.inner_text() == f"{patient['prediction']:.1%}"
        assert page.locator(".edge").count() == 11 * 3**2
        page.locator("[name=k]").fill("2")
        page.select_option("[name=variable]", label="bun")
        page.select_option("[name=step]", label="hour 5")
        assert page.locator(".edge").count() == 11 * 2**2
        shown = [row.split("\t") for row in page.locator(".influence tr").all_inner_texts()[1:]]
        [model] = page.evaluate("data.influences")
    sizes, attention = torch.tensor(model["contributions"]), torch.tensor(model["attention"])
    onward = (
        sizes[5, model["names"].index("bun")]
        * attention[5, 6:, None]
        * sizes[6:, : model["measurable"]]
    )
    step, variable = torch.unravel_index(onward.argmax(), onward.shape)
    assert [row[:2] for row in shown[:2]] == [
        ["bun", "hour 5"],
        [model["names"][variable], f"hour {step + 6}"],
    ]
    assert float(shown[1][3]) == pytest.approx(onward.max().item(), rel=0.01)


@pytest.mark.parametrize(
    ("name", "stays", "models"), [("coi-paper", 100, 22), ("ct-heg-paper", 53, 11)]
)
def test_the_papers_studies_are_valid_and_their_own_model_runs_on_the_demo(
    tmp_path, real_data, name, stays, models
):
    study, work = example(tmp_path, real_data, name)
    text = study.read_text().replace("mimiciv/3.1", "mimic-iv-demo").replace("seeds = [", "# [")
    text = re.sub(r"(\w+)\.preset.*", r"\g<0>\n\1.epochs = 1", text)
    study.write_text(text.replace("folds =", "seeds = [42]\nfolds ="))
    assert sum("/models/" in step for step in icuflow.status(study)) == models + 1
    build(study, only=("scores/coi", "scores/chirp"))
    assert pl.read_parquet(work / "tasks/mortality/mimic/cohort.parquet").height == stays


@pytest.mark.slow
def test_kidney_forecasts_on_the_demos(tmp_path, real_data):
    study, work = example(tmp_path, real_data, "kidney-demos")
    quick = "seeds = [1]\nsettings.eigen_transformer = { epochs = 2, layers = 1 }\nhorizon_days"
    study.write_text(study.read_text().replace("horizon_days", quick))
    build(study, only=("months/report", "days/predictions"))
    months, days = (
        pl.read_parquet(work / f"tasks/{task}/metrics.parquet").filter(metric="mae")
        for task in ("months", "days")
    )
    assert months.filter(source="mimic")["value"].count() == 4 * 2 * 3
    assert months.filter(source="eicu")["note"].str.starts_with("cannot be estimated").all()
    assert days.filter(source="eicu")["value"].count() == 4 * 3 * 3

    forecasts = pl.read_parquet(work / "tasks/days/predictions.parquet")
    forecasts = forecasts.filter(source="mimic", target="creatinine")
    drawn = duckdb.sql(f"""
        SELECT subject_id::TEXT AS subject_id, charttime::DATE AS measured_on, valuenum AS label
        FROM read_csv('{real_data}/mimic-iv-demo/hosp/labevents.csv.gz', sample_size = -1)
        WHERE itemid = 50912""").pl()
    assert forecasts.height > 100 and forecasts.join(drawn, drawn.columns, how="anti").is_empty()
    assert (forecasts["measured_on"] > forecasts["origin"]).all()


def test_the_renal_cohort_by_its_study_file_alone(tmp_path, real_data, page):
    study, work = example(
        tmp_path, real_data, "renal-transplant", 'seeds = [1]\nmodels = ["logistic"]\n'
    )
    quick = """seeds = [1]
        settings.eigen_transformer = { epochs = 1, layers = 1, examples_per_epoch = 2000 }
        settings.lightgbm.num_iterations = 100
        targets ="""
    study.write_text(study.read_text().replace("targets =", quick))
    build(study)
    for task, model in (("failure", "logistic"), ("egfr", "ensemble")):
        assert "Subgroups" in headings(page, work / f"tasks/{task}/report.html")
        expected = pl.read_parquet(work / f"tasks/{task}/predictions.parquet").filter(model=model)
        scores = icuflow.load_model(work / f"tasks/{task}/models/{model}").predict(
            "table", real_data / "renal-transplant"
        )
        assert_same_scores(expected, scores.predictions)
        assert scores.predictions["subject_id"].n_unique() + scores.unscored.height == 407
    who, day = expected[500, "subject_id"], expected[500, "origin"]
    assert "Timeline" in headings(page, icuflow.explain(study, who, "failure"))
    with opened(page, icuflow.explain(study, who, "egfr", "eigen_transformer", origin=str(day))):
        assert page.locator("h2").all_inner_texts()[:2] == [
            f"Forecast from {day}",
            "Attention in eigen_transformer",
        ]
        assert page.locator(".forecast").count() == 3

    metrics = pl.read_parquet(work / "tasks/egfr/leuven/scores/lightgbm.metrics.parquet")
    assert metrics.filter(split="test", metric="skill")["value"].min() > 0.08
    forecasts = pl.read_parquet(work / "tasks/egfr/leuven/scores/lightgbm.predictions.parquet")
    raw = pl.read_csv(real_data / "renal-transplant/gfr.csv.gz", infer_schema_length=None)
    day = pl.date(2000, 1, 1) + pl.duration(days=(pl.col("years") * 365.25).round())
    raw = raw.select("gfr", subject_id="id", origin=day)
    last = forecasts.join(raw, on=["subject_id", "origin"])
    assert last.height == forecasts.height and (last["last_value"] - last["gfr"]).abs().max() < 1e-4

    cohort = pl.read_parquet(work / "tasks/failure/leuven/cohort.parquet")
    outcomes = pl.read_csv(real_data / "renal-transplant/surv.csv.gz", infer_schema_length=None)
    days = (outcomes["fuyears"] * 365.25).round()
    assert cohort["label"].sum() == (days.is_between(728, 727 + 2922) * outcomes["failure"]).sum()
    saved = torch.load(work / "tasks/failure/leuven/summary.pt", weights_only=True)
    assert {name.split("_")[0] for name in saved["variables"]} == {
        "egfr",
        "hematocrit",
        "proteinuria",
        "weight",
    }

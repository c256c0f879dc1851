"""The example studies on the open data, against figures and SQL that owe nothing to the pipeline."""

import duckdb
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.studies import ROOT, build, cli


def example(folder, real_data, name, extra=""):
    (folder / "examples").mkdir()
    (folder / "data").symlink_to(real_data)
    study = folder / "examples" / f"{name}.toml"
    study.write_text((ROOT / "examples" / study.name).read_text() + extra)
    return study, folder / "work" / name


def assert_hourly(work, source, concept, query):
    expected = duckdb.sql(query).pl().sort("stay_id", "hour")
    hourly = pl.read_parquet(work / f"tasks/mortality/{source}/hourly.parquet")
    found = hourly.drop_nulls(concept).sort("stay_id", "hour")
    expected = expected.filter(pl.col("stay_id").is_in(hourly["stay_id"].implode()))
    assert found.height > 100
    assert found["stay_id", "hour"].rows() == expected["stay_id", "hour"].rows()
    assert found[concept].to_list() == pytest.approx(expected["value"].to_list(), abs=1e-3)


def test_the_open_demos(tmp_path, real_data):
    study, work = example(tmp_path, real_data, "open-demos", "seeds = [42]\n")
    run = cli("run", study)
    assert run.returncode == 0, run.stderr

    cohort = pl.read_parquet(work / "tasks/mortality/mimic/cohort.parquet")
    assert (cohort.height, cohort["label"].sum()) == (53, 7)
    events = pl.read_parquet(work / "sources/mimic/events.parquet")
    assert events.filter(concept="creatinine").height == 3003
    stays = pl.read_parquet(work / "sources/eicu/stays.parquet")
    long = stays.filter(pl.col("length_of_stay_days") >= 2)
    assert (stays["subject_id"].n_unique(), long.height) == (1841, 932)
    assert long["died_in_hospital"].sum() == 106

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
            SELECT s.stay_id, least(date_diff('second', intime, charttime) // 3600, 47) AS hour,
                {value} AS value
            FROM {mimic(name)} JOIN {mimic("icu/icustays")} s USING ({join})
            WHERE charttime BETWEEN intime AND intime + INTERVAL 48 HOUR AND {condition}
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
        SELECT patientunitstayid AS stay_id, observationoffset // 60 AS hour, median(heartrate) AS value
        FROM read_csv('{eicu}/vitalPeriodic.csv.gz', sample_size = -1)
        WHERE observationoffset BETWEEN 0 AND 2879 AND heartrate BETWEEN 1 AND 299 GROUP BY ALL"""
    assert_hourly(work, "eicu", "heart_rate", medians)
    revisions = f"""
        SELECT stay_id, least(drawn // 60, 47) AS hour, avg(result) AS value FROM (
            SELECT patientunitstayid AS stay_id, labresultoffset AS drawn, max(labresult) AS result
            FROM (
                FROM read_csv('{eicu}/lab.csv.gz', sample_size = -1)
                WHERE labname = 'creatinine' AND labresultrevisedoffset <= 2880
                QUALIFY labresultrevisedoffset = max(labresultrevisedoffset)
                    OVER (PARTITION BY patientunitstayid, labresultoffset))
            GROUP BY ALL HAVING count(DISTINCT labresult) = 1)
        WHERE drawn BETWEEN 0 AND 2880 AND result BETWEEN 0.1 AND 66 GROUP BY ALL"""
    assert_hourly(work, "eicu", "creatinine", revisions)


def test_challenge_2012_with_lightgbm(tmp_path, real_data):
    study, work = example(tmp_path, real_data, "challenge-2012")
    build(study, only="scores/lightgbm")
    cohort = pl.read_parquet(work / "tasks/mortality/challenge/cohort.parquet")
    sizes = cohort.group_by("group").agg(pl.len(), pl.col("label").sum()).sort("group")
    assert sizes.rows() == [("set-a", 4000, 554), ("set-b", 4000, 568)]
    metrics = pl.read_parquet(work / "tasks/mortality/challenge/scores/lightgbm.metrics.parquet")
    assert metrics.filter(split="test", metric="auroc")["value"].item() >= 0.86

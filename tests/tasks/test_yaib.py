"""The example study, on the open demo of MIMIC-IV."""

import polars as pl

from tests.studies import ROOT, build, table


def test_its_five_tasks_follow_its_rules(tmp_path, real_data):
    text = (ROOT / "examples/yaib.toml").read_text().replace("../work/yaib", "work")
    study = tmp_path / "study.toml"
    study.write_text(text.replace("../data/mimiciv/3.1", str(real_data / "mimic-iv-demo")))
    build(study, until="cohort")
    stays = pl.read_csv(real_data / "mimic-iv-demo/icu/icustays.csv.gz")

    def examples(task):
        return table(study, f"tasks/{task}/icu/examples").join(stays, "stay_id")

    for task, hours in (("mortality", 30), ("kidney", 48), ("hours_left", 6)):
        chosen, long_enough = (
            set(examples(task)["stay_id"]),
            stays.filter(pl.col("los") >= hours / 24),
        )
        assert chosen <= set(long_enough["stay_id"]) and len(chosen) > 0.9 * long_enough.height
    left = examples("hours_left")
    assert ((24 * left["los"] - left["hour"]).clip(0, 168) - left["number"]).abs().median() < 1e-6
    for task in ("aki", "sepsis"):
        rows = examples(task)
        assert (rows["hour"] + rows["hours_to_event"]).min() >= 6
        positive = rows.filter(label=1)["hours_to_event"]
        assert -6 <= positive.min() < -5 and 5 < positive.max() <= 6

"""Change everything after a cut-off day: what was predicted by then must have the same inputs."""

import shutil

import polars as pl
import torch

from icuflow.models.tensor_file import TensorFile
from tests.pipeline.features.test_no_future import copy_source, later
from tests.studies import build, edit_raw, read_raw, table, write_study


def time(column):
    return pl.col(column).str.to_datetime("%Y-%m-%d %H:%M:%S")


def change_after(folder, last_days):
    """Values, codes and drugs known after each person's last day."""
    end = (
        pl.col("subject_id").cast(int).replace_strict(last_days, default=None, return_dtype=pl.Date)
    )

    def is_future(*columns):
        return pl.any_horizontal(time(column).dt.date() > end for column in columns)

    def recoded(is_changed, **columns):
        return lambda rows: rows.with_columns(
            pl.when(is_changed).then(pl.lit(new)).otherwise(name).alias(name)
            for name, new in columns.items()
        )

    admissions = read_raw(folder / "hosp/admissions.csv.gz").filter(is_future("dischtime"))
    is_coded_later = pl.col("hadm_id").is_in(admissions["hadm_id"].implode())
    for name, change in {
        "hosp/labevents": lambda r: later(r, is_future("charttime", "storetime"), "valuenum"),
        "icu/chartevents": lambda r: later(r, is_future("charttime"), "valuenum"),
        "hosp/diagnoses_icd": recoded(is_coded_later, icd_code="Z940", icd_version="10"),
        "hosp/procedures_icd": recoded(is_coded_later, icd_code="3995", icd_version="9"),
        "hosp/prescriptions": recoded(is_future("starttime"), drug="Tacrolimus"),
        "icu/procedureevents": recoded(is_future("starttime"), itemid="225441"),
    }.items():
        edit_raw(folder / f"{name}.csv.gz", change)


def test_daily_windows_with_their_interpolation(tmp_path, real_data, synthetic):
    folder = copy_source(real_data, "mimic-iv-demo", tmp_path / "raw")
    sources = {"main": synthetic / "mimic", "other": folder}
    top = {"sources": {name: {"kind": "mimic-iv", "path": path} for name, path in sources.items()}}
    task = {
        "kind": "kidney-forecast",
        "history_days": 14,
        "horizon_days": [2, 30],
        "external": ["other"],
    }
    study = write_study(tmp_path, {"mimic-iv": ""}, top, **task)

    def windows():
        build(study, only=("other/daily_tensors", "other/origins"))
        saved = shutil.copy(
            tmp_path / "work/tasks/m/other/daily.pt",
            tmp_path / f"{len(list(tmp_path.iterdir()))}.pt",
        )
        origins = table(study, "tasks/m/other/origins").select("subject_id", "day").with_row_index()
        return origins, TensorFile(saved, "daily").examples("external")

    origins, before = windows()
    last_days = dict(
        origins.group_by("subject_id").agg(pl.col("day").sort().get(pl.len() // 2)).rows()
    )
    change_after(folder, last_days)
    new_origins, after = windows()

    both = origins.join(new_origins, on=["subject_id", "day"])
    both = both.filter(pl.col("day") <= pl.col("subject_id").replace_strict(last_days))
    old, new = (
        before.take(torch.tensor(both["index"])),
        after.take(torch.tensor(both["index_right"])),
    )
    assert both.height > 300 and not torch.equal(old.label.nan_to_num(), new.label.nan_to_num())
    values, mask, days_since = old.inputs.dense()
    assert (
        values.diff(dim=1)[(~mask & (days_since < 7))[:, 1:]] != 0
    ).any()  # some are interpolated
    for name in ("static", "last", "spread"):
        assert torch.equal(getattr(old.inputs, name), getattr(new.inputs, name))
    assert all(map(torch.equal, old.inputs.dense(), new.inputs.dense(), strict=True))


def test_visits(tmp_path, synthetic):
    folder = shutil.copytree(synthetic / "mimic", tmp_path / "raw")
    study = write_study(tmp_path, {"mimic-iv": folder}, kind="kidney-failure", horizon_days=200)

    def visits():
        build(study, only="main/visits")
        cohort = table(study, "tasks/m/main/cohort")
        rows = table(study, "tasks/m/main/visits").join(
            cohort["example", "subject_id", "age"], on="example"
        )
        return (
            cohort,
            table(study, "sources/main/events"),
            rows.drop("example").sort("subject_id", "visit"),
        )

    cohort, events, before = visits()
    change_after(folder, dict(cohort["subject_id", "predicted_on"].rows()))
    new_cohort, new_events, after = visits()
    assert not events.equals(new_events) and new_cohort.height > 15
    assert before.filter(pl.col("subject_id").is_in(new_cohort["subject_id"].implode())).equals(
        after
    )

"""Change everything after the prediction time, outcomes included: the inputs must not change.

The real data are the external source of a study trained on generated data. Preprocessing is then
the same before and after, so even the scaled and imputed tensors must be identical.
"""

import shutil
import tarfile

import polars as pl
import pytest
import torch

from icuflow.pipeline.concepts.dictionary import available
from icuflow.workflow.plan import Plan
from tests.studies import build, edit_raw, read_raw, table, write_study

END = 48 * 60


def later(rows, is_future, *columns):
    """Alter every future value, and drop every third future row."""
    altered = [
        pl.when(is_future)
        .then((pl.col(c).cast(float, strict=False) * 0.9).cast(str))
        .otherwise(c)
        .alias(c)
        for c in columns
    ]
    is_dropped = is_future & (pl.int_range(pl.len()) % 3 == 0)
    return rows.with_columns(altered).filter(~is_dropped.fill_null(False))


def change_mimic(folder):
    def time(column):
        return pl.col(column).str.to_datetime("%Y-%m-%d %H:%M:%S")

    stays = read_raw(folder / "icu/icustays.csv.gz")
    ends = dict(
        stays.group_by("subject_id").agg(time("intime").min() + pl.duration(hours=48)).rows()
    )
    end = pl.col("subject_id").replace_strict(ends, return_dtype=pl.Datetime("us"))

    def postponed(column):
        return (
            pl.when(time(column) > end)
            .then(time(column) + pl.duration(days=3))
            .otherwise(time(column))
        )

    charted = time("charttime") > end
    stored = charted | (time("storetime") > end)
    edit_raw(folder / "icu/chartevents.csv.gz", lambda r: later(r, charted, "valuenum", "value"))
    edit_raw(folder / "icu/outputevents.csv.gz", lambda r: later(r, charted, "value"))
    edit_raw(folder / "hosp/labevents.csv.gz", lambda r: later(r, stored, "valuenum", "value"))
    started, runs_on = time("starttime") > end, time("endtime") > end
    for name in ("inputevents", "procedureevents"):
        edit_raw(folder / f"icu/{name}.csv.gz", lambda r: r.remove(started))
    edit_raw(
        folder / "icu/inputevents.csv.gz",
        lambda r: r.with_columns(
            endtime=postponed("endtime"),
            amount=pl.when(runs_on).then(pl.lit("7")).otherwise("amount"),
            statusdescription=None,
            storetime=None,
        ),
    )
    edit_raw(
        folder / "icu/procedureevents.csv.gz",
        lambda r: r.with_columns(endtime=postponed("endtime")),
    )
    edit_raw(
        folder / "hosp/prescriptions.csv.gz",
        lambda r: r.remove(started).with_columns(stoptime=postponed("stoptime")),
    )
    taken = pl.coalesce(time("charttime"), time("chartdate") + pl.duration(days=1))
    edit_raw(
        folder / "hosp/microbiologyevents.csv.gz",
        lambda r: r.remove(taken > end).with_columns(org_name=None, storetime=None),
    )
    edit_raw(folder / "hosp/services.csv.gz", lambda r: r.remove(time("transfertime") > end))
    uncoded = read_raw(folder / "hosp/admissions.csv.gz").filter(
        pl.col("subject_id").is_in(list(ends)), time("dischtime") > end
    )
    is_uncoded = pl.col("hadm_id").is_in(uncoded["hadm_id"].implode())
    edit_raw(
        folder / "hosp/diagnoses_icd.csv.gz",
        lambda r: r.with_columns(
            icd_code=pl.when(is_uncoded).then(pl.lit("B20")).otherwise("icd_code")
        ),
    )
    edit_raw(
        folder / "icu/icustays.csv.gz",
        lambda r: r.filter(time("intime") <= end).with_columns(
            outtime=postponed("outtime"), los=99, last_careunit=None
        ),
    )
    edit_raw(folder / "hosp/patients.csv.gz", lambda r: r.with_columns(dod=None))
    edit_raw(
        folder / "hosp/admissions.csv.gz",
        lambda r: r.with_columns(
            hospital_expire_flag=1 - pl.col("hospital_expire_flag").cast(int),
            dischtime=postponed("dischtime"),
            deathtime=None,
        ),
    )


def change_eicu(folder):
    def past_end(*columns):
        return pl.any_horizontal(pl.col(columns).cast(int) > END)

    for name, offsets, values in [
        ("lab", ["labresultoffset", "labresultrevisedoffset"], ["labresult", "labresulttext"]),
        ("vitalPeriodic", ["observationoffset"], ["heartrate", "sao2", "systemicmean"]),
        ("vitalAperiodic", ["observationoffset"], ["noninvasivemean"]),
        ("nurseCharting", ["nursingchartoffset", "nursingchartentryoffset"], ["nursingchartvalue"]),
        ("respiratoryCharting", ["respchartoffset", "respchartentryoffset"], ["respchartvalue"]),
        ("intakeOutput", ["intakeoutputoffset", "intakeoutputentryoffset"], ["cellvaluenumeric"]),
        ("infusiondrug", ["infusionoffset"], ["drugrate"]),
        ("carePlanGeneral", ["cplitemoffset"], []),
        ("treatment", ["treatmentoffset"], []),
        ("admissionDx", ["admitdxenteredoffset"], []),
        ("pastHistory", ["pasthistoryoffset", "pasthistoryenteredoffset"], []),
        ("medication", ["drugorderoffset", "drugstartoffset"], []),
    ]:
        edit_raw(folder / f"{name}.csv.gz", lambda r: later(r, past_end(*offsets), *values))  # noqa: B023
    stop = pl.col("drugstopoffset").cast(int)
    runs_on = past_end("drugstopoffset") & (stop >= pl.col("drugstartoffset").cast(int))
    edit_raw(folder / "medication.csv.gz", lambda r: r.with_columns(stop + 999 * runs_on))
    died = pl.col("hospitaldischargestatus") == "Expired"
    is_known = (pl.col("unitdischargestatus") != "Expired").fill_null(True) | died
    edit_raw(
        folder / "patient.csv.gz",
        lambda r: r.with_columns(
            *(
                pl.col(c).cast(int) + 999 * past_end(c)
                for c in ("unitdischargeoffset", "hospitaldischargeoffset")
            ),
            hospitaldischargestatus=pl.when(is_known).then(
                pl.col("hospitaldischargestatus").replace({"Alive": "Expired", "Expired": "Alive"})
            ),
            unitdischargestatus=pl.lit("Alive"),
            dischargeweight=1,
        ),
    )


def change_challenge(folder):
    for record in folder.glob("set-a/*.txt"):
        record.write_text(record.read_text() + "48:01,HR,200\n60:00,Lactate,9\n")
    edit_raw(
        folder / "Outcomes-a.txt",
        lambda r: r.with_columns(
            -pl.col("In-hospital_death").cast(int) + 1,
            **dict.fromkeys(["SAPS-I", "SOFA", "Length_of_stay", "Survival"], 77),
        ),
    )


def copy_source(real_data, name, target):
    if name != "challenge-2012":
        return shutil.copytree(real_data / name, target, copy_function=shutil.copyfile)
    (target / "set-a").mkdir(parents=True)
    shutil.copyfile(real_data / name / "Outcomes-a.txt", target / "Outcomes-a.txt")
    with tarfile.open(real_data / name / "set-a.tar.gz") as archive:
        for member in [member for member in archive if member.isfile()][:300]:
            (target / member.name).write_bytes(archive.extractfile(member).read())
    return target


@pytest.mark.parametrize(
    ("kind", "name", "change"),
    [
        ("mimic-iv", "mimic-iv-demo", change_mimic),
        pytest.param("eicu", "eicu-demo", change_eicu, marks=pytest.mark.slow),
        ("challenge-2012", "challenge-2012", change_challenge),
    ],
)
def test_the_future_does_not_reach_the_inputs(tmp_path, real_data, synthetic, kind, name, change):
    folder = copy_source(real_data, name, tmp_path / "raw")
    for path in (folder, *folder.glob("*/")):
        path.chmod(0o755)
    sources = {
        "main": {"kind": "mimic-iv", "path": synthetic / "mimic"},
        "other": {"kind": kind, "path": folder},
    }
    study = write_study(tmp_path, {kind: folder}, {"sources": sources}, external=["other"])

    def inputs():
        build(study, only=("other/hourly_tensors", "other/graphs", "other/summary"))
        files = sorted(tmp_path.glob("work/tasks/m/other/*.pt"))
        names = ["tasks/m/other/hourly", "tasks/m/other/graphs", "sources/other/events"]
        return [torch.load(f, weights_only=True) for f in files], [table(study, n) for n in names]

    def known_by_then(events):
        stays = table(study, "tasks/m/other/examples").select(
            "subject_id", "predicted_at", own="stay_id"
        )
        then = pl.col("predicted_at")
        rows = events.join(stays, on="subject_id").filter(
            pl.col("known_at") <= then, pl.col("stay_id").fill_null(pl.col("own")) == pl.col("own")
        )
        return rows.with_columns(pl.when(pl.col("replaced_at") <= then).then("replaced_at")).sort(
            pl.all()
        )

    tensors, (hourly, graphs, events) = inputs()
    known = known_by_then(events)
    concepts = Plan.load(study).study.concepts
    ours = {n for n in available(concepts, kind) if concepts[n].state or concepts[n].formula}
    assert {name for name in ours if concepts[name].is_input} <= set(known["concept"])
    change(folder)
    new_tensors, (new_hourly, new_graphs, new_events) = inputs()

    assert not events.equals(new_events) and known.equals(known_by_then(new_events))
    assert hourly.equals(new_hourly) and graphs.equals(new_graphs) and len(tensors) == 3
    for before, after in zip(tensors, new_tensors, strict=True):
        assert torch.equal(before.pop("label"), 1 - after.pop("label"))
        assert not torch.equal(before.pop("length_of_stay_days"), after.pop("length_of_stay_days"))
        for key, value in before.items():
            if torch.is_tensor(value):
                torch.testing.assert_close(value, after[key], rtol=0, atol=0, equal_nan=True)
            else:
                assert value == after[key]

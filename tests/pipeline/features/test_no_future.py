"""Change everything after the prediction time, outcomes included: the inputs must not change.

The real data are the external source of a study trained on generated data. Preprocessing is then
the same before and after, so even the scaled and imputed tensors must be identical.
"""

import shutil
import tarfile

import polars as pl
import pytest
import torch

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
    ]:
        edit_raw(folder / f"{name}.csv.gz", lambda r: later(r, past_end(*offsets), *values))  # noqa: B023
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
    trainer = (
        {"eicu": synthetic / "eicu"} if kind == "mimic-iv" else {"mimic-iv": synthetic / "mimic"}
    )
    study = write_study(tmp_path, trainer | {kind: folder})

    def inputs():
        build(study, only=("other/hourly_tensors", "other/graphs", "other/summary"))
        files = sorted(tmp_path.glob("work/tasks/m/other/*.pt"))
        names = ["tasks/m/other/hourly", "tasks/m/other/graphs", "sources/other/events"]
        return [torch.load(f, weights_only=True) for f in files], [table(study, n) for n in names]

    tensors, (hourly, graphs, events) = inputs()
    change(folder)
    new_tensors, (new_hourly, new_graphs, new_events) = inputs()

    assert not events.equals(new_events)
    assert hourly.equals(new_hourly) and graphs.equals(new_graphs) and len(tensors) == 3
    for before, after in zip(tensors, new_tensors, strict=True):
        assert torch.equal(before.pop("label"), 1 - after.pop("label"))
        assert not torch.equal(before.pop("length_of_stay_days"), after.pop("length_of_stay_days"))
        for key, value in before.items():
            if torch.is_tensor(value):
                torch.testing.assert_close(value, after[key], rtol=0, atol=0, equal_nan=True)
            else:
                assert value == after[key]

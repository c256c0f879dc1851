import zipfile

import numpy as np
import polars as pl
import pytest

import icuflow
from icuflow.errors import UserError
from icuflow.outcomes.binary.metrics import classification_metrics
from tests.studies import assert_same_scores, build, table, write_study

HEADER = "HR|FiO2|Calcium|Age|Gender|Unit1|Unit2|HospAdmTime|ICULOS|SepsisLabel"


def record(labels, first_hour=1, values="80|NaN|NaN"):
    rows = (f"{values}|60.5|0|1|0|-2|{first_hour + n}|{x}" for n, x in enumerate(labels))
    return "\n".join([HEADER, *rows, ""])


def study_of(folder, records, **task):
    (place := folder / "data/training_setA").mkdir(parents=True)
    for number, text in enumerate(records, start=1):
        (place / f"p{number:06}.psv").write_text(text, newline="")
    return write_study(folder, {"challenge-2019": "data"}, **{"kind": "sepsis"} | task)


def test_utility_is_that_of_the_official_scorer(tmp_path):
    build(study := study_of(tmp_path, [record("0" * 8 + "1" * 10), record("0" * 9)]), "cohort")
    alarms = [1] + [0] * 9 + [1] * 8 + [1, 1] + [0] * 7
    rows = table(study, "tasks/m/main/examples")
    rows = rows.with_columns(prediction=pl.Series(alarms, dtype=float), threshold=0.5)
    [utility] = classification_metrics(rows).filter(metric="utility")["value"]
    assert utility == pytest.approx(0.72794, abs=5e-6)


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"), str.rstrip]
)
def test_its_traps(tmp_path, saved):
    records = [record("01", 5, "80|0.4|1.1"), record("0", values="NaN|NaN|8.4")]
    build(study := study_of(tmp_path, map(saved, records)), "cohort")
    assert table(study, "tasks/m/main/examples")["hour", "label"].rows() == [(5, 0), (6, 1), (1, 0)]
    events = table(study, "sources/main/events").filter(pl.col("known_at").dt.hour() <= 5)
    assert set(events["subject_id", "concept", "value"].rows()) >= {
        (1, "fio2", 40),
        (1, "ionized_calcium", 1.1),
        (1, "hours_before_icu", 2),
        (2, "calcium", 8.4),
    }
    assert events.filter(subject_id=1, concept="calcium").is_empty()


@pytest.mark.parametrize(
    ("text", "task", "message"),
    [
        (record("00")[:-9], {}, "record 1 is empty or cut off"),
        (record("00").replace("80", "high"), {}, "only numbers or NaN"),
        (record("00").replace("|2|0\n", "|1|0\n"), {}, "repeats or lacks an hour"),
        (record(["0", "NaN"]), {}, "no SepsisLabel"),
        (record("00"), {"horizon_hours": 12}, "this cannot be set"),
        (record("00"), {"kind": "icu-mortality", "every_hours": 1}, "time of a death"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, text, task, message):
    with pytest.raises(UserError, match=message):
        build(study_of(tmp_path, [text], **task), "cohort")


def test_real_records_cut_at_random_hours_keep_their_risks(tmp_path, real_data):
    with zipfile.ZipFile(real_data / "challenge-2019/development/training_setA.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".psv"))
        records = [archive.read(name).decode() for name in names[:300]]
    quick = {"gru": {"epochs": 1}, "lightgbm": {"num_iterations": 30}}
    concepts = ["heart_rate", "temperature", "lactate", "wbc", "sirs", "hours_before_icu"]
    task = {"models": [*quick], "settings": quick, "seeds": [1], "concepts": concepts}
    build(study := study_of(tmp_path, records, **task))

    random, cut = np.random.default_rng(0), []
    for lines in map(str.splitlines, records):
        unlabelled = [line.rpartition("|")[0] for line in lines]
        cut.append("\n".join(unlabelled[: random.integers(2, len(lines))]))
    study_of(tmp_path / "cut", cut)
    model = icuflow.load_model(tmp_path / "work/tasks/m/models/ensemble")
    scores = model.predict("challenge-2019", tmp_path / "cut/data", anyway=True).predictions
    assert scores.height == sum(text.count("\n") for text in cut)
    whole = table(study, "tasks/m/predictions").filter(model="ensemble", split="test")
    assert_same_scores(whole.join(scores, ["stay_id", "hour"], "semi"), scores)

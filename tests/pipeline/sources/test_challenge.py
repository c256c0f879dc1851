import shutil

import pytest

from icuflow.errors import UserError
from tests.studies import build, summary, table, write_study
from tests.timelines import measured

RECORD = """Time,Parameter,Value
00:00,HR,70
00:00,RecordID,1
00:00,Age,15
00:00,Gender,-1
00:00,Weight,-1
00:00,ICUType,2
00:59,HR,80
03:10,,7
05:00,FiO2,0.5
48:00,HR,90
"""


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "raw" / "set-a"
    folder.mkdir(parents=True)
    (folder / "1.txt").write_text(RECORD)
    (folder / "2.txt").write_text("Time,Parameter,Value\r\n00:00,RecordID,2\r\n00:00,Age,-1\r\n")
    (folder.parent / "Outcomes-a.txt").write_text(
        "RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death\n1,6,1,5,3,1\n2,6,1,-1,-1,0\n"
    )
    return write_study(tmp_path, {"challenge-2012": "raw"})


def pack(study):
    raw = study.parent / "raw"
    archive = shutil.make_archive(raw / "set-a", "gztar", raw, "set-a")
    shutil.rmtree(raw / "set-a")
    return raw / archive


@pytest.mark.parametrize("is_packed", [False, True])
def test_every_stay_is_kept_with_its_values(study, is_packed):
    if is_packed:
        pack(study)
    build(study, only="main/hourly")
    cohort = table(study, "tasks/m/main/cohort")
    assert cohort["stay_id", "age", "sex", "unit_type", "group", "label"].rows() == [
        (1, 15, None, "cardiac_surgery", "set-a", 1),
        (2, None, None, None, "set-a", 0),
    ]
    assert measured(table(study, "tasks/m/main/observations")).rows() == [
        (1, "fio2", 5, 50),
        (1, "heart_rate", 0, 70),
        (1, "heart_rate", pytest.approx(59 / 60), 80),
        (1, "heart_rate", 48, 90),
    ]
    assert table(study, "tasks/m/main/hourly").height == 2 * 48
    assert "gcs_eye" not in str(summary(study, "sources/main/events.parquet").notes)


def test_a_set_that_is_there_twice_must_agree(study):
    raw = study.parent / "raw"
    shutil.make_archive(raw / "set-a", "gztar", raw, "set-a")
    build(study, until="sources")
    assert (
        table(study, "sources/main/ledger").filter(fate="kept", table="records")["rows"].sum() == 4
    )
    (raw / "set-a/1.txt").write_text(RECORD.replace("HR,90", "HR,91"))
    with pytest.raises(UserError, match="as a folder and as an archive, and they differ"):
        build(study, until="sources")


def test_a_cut_off_record_is_named(study):
    (study.parent / "raw/set-a/1.txt").write_text(RECORD[:-5])
    with pytest.raises(UserError, match=r"1\.txt is cut off"):
        build(study, until="sources")


@pytest.mark.parametrize("kept", [0.5, 0.98])
def test_a_cut_off_archive_is_named(study, kept):
    archive = pack(study)
    archive.write_bytes(archive.read_bytes()[: int(archive.stat().st_size * kept)])
    with pytest.raises(UserError, match=r"set-a\.tar\.gz is cut off"):
        build(study, until="sources")


def test_missing_outcomes_are_named(study):
    (study.parent / "raw/Outcomes-a.txt").unlink()
    with pytest.raises(UserError, match=r"no Outcomes-a\.txt"):
        build(study, until="sources")


def test_a_window_longer_than_the_records_is_refused(study):
    study.write_text(study.read_text().replace('"source"', '"window_hours" = 72, "source"'))
    with pytest.raises(UserError, match="window_hours"):
        build(study, until="cohort")

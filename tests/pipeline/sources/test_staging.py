import gzip
from datetime import datetime
from functools import partial

import polars as pl
import pytest

from icuflow.errors import UserError
from icuflow.pipeline.sources.locate import database_table
from icuflow.pipeline.sources.staging import stage_table
from tests.studies import bare_build

COLUMNS = {"code": "text", "id": "integer", "time": "time", "value": "number"}
CLEAN = "id,time,value,code,note\n7,2150-01-31 14:05:00,1.5,0389,x\n8,,,,y\n"
ROWS = [("0389", 7, datetime(2150, 1, 31, 14, 5), 1.5), (None, 8, None, None)]
packed = partial(gzip.compress, mtime=0)


@pytest.fixture
def stage(tmp_path):
    def staged(content, name="t [1]*.csv", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        build = bare_build(tmp_path / "out.parquet")
        staged.summary = stage_table(build, [tmp_path / name], COLUMNS, **settings)
        return pl.read_parquet(build.out).rows()

    return staged


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("id,time", "ID, Time "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        "Exported for the study\n\n" + CLEAN,
        "\n" + CLEAN.replace("x\n", "x\n\n,,,,\n  \n") + "\n\n",
        CLEAN.replace("31 14:05:00", "31T14:05:00.000Z"),
        CLEAN.replace("2150-01-31 14:05:00", "2150/01/31 14:05"),
        CLEAN.replace("2150-01-31 14:05:00", "31.01.2150 14:05"),
        CLEAN.replace("2150-01-31 14:05:00", "1/31/2150 2:05 PM"),
        CLEAN.replace("2150-01-31 14:05:00", '"Jan 31, 2150 14:05"'),
        CLEAN.replace("2150-01-31 14:05:00", "31JAN2150:14:05:00"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").replace("1.5", "1,5").replace("7\t", "7e+00\t"),
        packed(CLEAN.encode()),
        CLEAN.replace("7,", "7.0,").replace("8,,,,", "8,NA,NULL,\\N,"),
        CLEAN.replace("0389", " 0389  ").replace("1.5", " 1.5"),
        CLEAN.replace("x", '"a ""b"",\nc"'),
        CLEAN.replace("x", '5" x 3"'),
        'added,code,value,time,id\n1,"0389","1.5","2150-01-31 14:05:00","7"\n2,"","","",8\n',
    ],
)
def test_files_as_people_save_them(stage, text):
    assert stage(text) == ROWS
    assert stage.summary.facts["raw rows"] == 2


def test_an_encoding_and_a_timezone_are_settings(stage):
    text = CLEAN.replace("x", "µ").replace("14:05:00", "19:05:00+00:00")
    saved_as = {"encoding": "cp1252", "timezone": "America/New_York"}
    assert stage(packed(text.encode("cp1252")), saved_as=saved_as) == ROWS


def test_an_unknown_code_and_a_near_miss_of_an_optional_column(stage):
    with pytest.raises(UserError, match="id should hold 0, 7, but has 8"):
        stage(CLEAN, codes={"id": ["0", "7"]})
    with pytest.raises(UserError, match="has no column value, but has 'value_'"):
        stage(CLEAN.replace("value", "value_"), optional=["value"])


def test_late_decimals_quotes_and_zeros_are_read_exactly(stage):
    text = "id,time,value,code\n" + "1,,5,401\n" * 60_000 + '2,,1.4,0389\n3,,2,"a""b"\n'
    rows = stage(packed(text.encode()), "t.csv.gz")
    assert rows[-2:] == [("0389", 2, None, 1.4), ('a"b', 3, None, 2)]


@pytest.mark.parametrize(
    ("separator", "written", "values"),
    [
        (",", ['"1,250.5"', "1 250", "1.250", '"1,250"', "inf"], [1250.5, 1250, 1.25, 1250, None]),
        (";", ["1.250,5", "1\u00a0250,5", "1.250", "0,125"], [1250.5, 1250.5, 1250, 0.125]),
        (";", ["1.250", "NA"], [1.25, None]),
        (",", ["(3.5)", "3.5-", "\N{MINUS SIGN}3.5"], [-3.5] * 3),
    ],
)
def test_marks_between_thousands(stage, separator, written, values):
    lines = [["id", "time", "code", "value"], *(["1", "", "", value] for value in written)]
    assert [row[3] for row in stage("\n".join(map(separator.join, lines)))] == values


def test_one_date_settles_the_order_for_the_whole_file(stage, monkeypatch):
    monkeypatch.setattr("icuflow.pipeline.sources.batches._BATCH_ROWS", 1)
    text = "id,time,value,code\n1,01/02/2150,,\n2,{}/2150,,\n"
    assert stage(text.format("13/02"))[0][2] == datetime(2150, 2, 1)
    assert stage(text.format("02/13"))[0][2] == datetime(2150, 1, 2)


def test_only_the_listed_items_are_kept(stage):
    assert (
        stage(CLEAN.replace("7,", " 7.0,"), selection={"column": "id", "items": ["7", "9"]})
        == ROWS[:1]
    )
    assert stage.summary.facts == {"raw rows": 2, "items with no row": "9"}


def test_a_stray_value_is_counted(stage):
    assert len(stage(CLEAN + "9,,2,,z\n10,,___,,z\n")) == 4
    [check] = stage.summary.checks
    assert not check.passed and "1 in value" in check.detail


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("value", "amount"), "has no column value"),
        (CLEAN.replace("note", "VALUE"), "more than one column value"),
        ("", "has no header"),
        ("<!DOCTYPE html>\n<title>Log in</title>", "is a web page, probably a login page"),
        ("ROW_ID,SUBJECT_ID,VALUE\n1,2,3\n", "looks like MIMIC-III"),
        (packed(CLEAN.replace("x", "µ").encode("latin-1")), "not in the source's `encoding`"),
        ((CLEAN + "9,,,,\n" * 50_000 + "9,,,,µ\n").encode("latin-1"), "`encoding`"),
        (CLEAN.replace("14:05:00", "08:35:00-05:30"), "offset from UTC.*`timezone`"),
        (CLEAN[:24] + "7,2150-01-31,1,,\n" * 20, "has lost its times of day"),
        (CLEAN.replace("value", "values"), "has no column value. Is it the column 'values'"),
        (CLEAN.replace("7,", "1.300,"), "no mark between thousands"),
        (CLEAN.replace("1.5", '"1,250"'), "could mark thousands or decimals"),
        (CLEAN + "9,,," + "x" * 2**21 + ",\n", "a row over the limit of 1 MB"),
        (packed(f'{CLEAN}9,,,",\n{CLEAN * 40_000}'.encode()), "or an unclosed quote"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN[:-5], "ends in the middle of a row"),
        (CLEAN[:-2] + '"cut in a quo', "ends in the middle of a row"),
        (CLEAN.replace("2150-01-31", "01/02/2150"), "either the day or the month could come"),
        (CLEAN.replace("2150-01-31", "01-02-50"), "column time should hold times with a four"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_bad_files_are_named_with_the_cause(stage, text, cause):
    with pytest.raises(UserError, match=rf"\.csv.*{cause}"):
        stage(text)


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.9999])
def test_a_cut_off_download_is_named(stage, kept):
    rows = "".join(f"{row},,{row * 7919 % 1000},a,b\n" for row in range(50_000))
    whole = packed((CLEAN + rows).encode())
    with pytest.raises(UserError, match=r"t\.csv\.gz is cut off"):
        stage(whole[: int(len(whole) * kept)], "t.csv.gz")


def test_files_are_found_in_any_case_and_their_copies_must_agree(tmp_path):
    folder, build = tmp_path / "3.1" / "hosp", bare_build(tmp_path / "out.parquet")
    folder.mkdir(parents=True)
    (folder / "PATIENTS.csv").write_text(CLEAN)
    (folder / "patients.csv.gz").write_bytes(packed(CLEAN.encode()))
    stage_table(build, database_table(tmp_path, "patients", ""), COLUMNS)
    assert pl.read_parquet(build.out).rows() == ROWS
    (folder / "PATIENTS.csv").write_text(CLEAN.replace("1.5", "1.6"))
    with pytest.raises(UserError, match="copies of one table, but differ"):
        stage_table(build, database_table(tmp_path, "patients", ""), COLUMNS)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("INPUTEVENTS_MV.csv.gz", "looks like MIMIC-III"),
        ("mimic-iv-3.1.zip", "unpack"),
        ("labevents-000000000001.csv", "lacks some of the numbered parts"),
    ],
)
def test_a_folder_of_something_else_is_named(tmp_path, name, cause):
    (tmp_path / name).touch()
    with pytest.raises(UserError, match=cause):
        database_table(tmp_path, "labevents", "It is needed.")


def test_two_releases_under_one_path_are_refused(tmp_path):
    for release in ("2.2", "3.1"):
        (tmp_path / release).mkdir()
        (tmp_path / release / "patients.csv").touch()
    with pytest.raises(UserError, match="one release"):
        database_table(tmp_path, "patients", "")

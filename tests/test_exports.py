"""The databases as other programs save them again, and with the full ones' faulty_rows."""

import polars as pl
import pytest

from icuflow.synthetic import faulty_rows, write_eicu, write_mimic
from tests.studies import build, read_raw, table, write_study

ADDED_IN_2_2 = ["caregiver_id", "order_provider_id", "admit_provider_id"]
COMMON = [f"sources/{s}/{t}" for s in ("main", "other") for t in ("events", "stays", "patients")]


def study_of(folder, data):
    return write_study(folder, {"mimic-iv": data / "mimic", "eicu": data / "eicu"})


@pytest.fixture(scope="module")
def clean(tmp_path_factory, synthetic):
    build(study := study_of(tmp_path_factory.mktemp("clean"), synthetic), only="/hourly")
    return study


def typed(path):
    return pl.read_csv(path, infer_schema_length=None, try_parse_dates=True)


def bigquery(source, path):
    rows = typed(source).select(pl.exclude(ADDED_IN_2_2))  # and release 2.0's columns
    for number, part in enumerate(rows.iter_slices(rows.height // 2 + 1)):
        part.write_csv(f"{path}-{number:012}.csv", datetime_format="%Y-%m-%dT%H:%M:%S UTC")


def r_and_pandas(source, path):
    rows = typed(source).with_columns(pl.selectors.integer().cast(float)).with_row_index("")
    rows.write_csv(f"{path}.csv", null_value="NA", quote_style="non_numeric")


def postgres(source, path):
    rows = read_raw(source).rename(str.upper)
    rows[:, ::-1].write_csv(
        path.with_name(f"{path.name.upper()}.TSV"), separator="\t", null_value="\\N"
    )


def excel_abroad(source, path):
    style = {
        "separator": ";",
        "decimal_comma": True,
        "line_terminator": "\r\n",
        "include_bom": True,
    }
    dates = {"datetime_format": "%d.%m.%Y %H:%M", "date_format": "%d.%m.%Y"}
    typed(source).write_csv(f"{path}.csv", **style, **dates)


def parquet_or_workbook(source, path):
    rows = typed(source)
    if rows.height < 500:
        rows.write_excel(f"{path}.xlsx")
    else:
        rows.write_parquet(f"{path}.parquet")


@pytest.mark.parametrize(
    "save", [bigquery, r_and_pandas, postgres, excel_abroad, parquet_or_workbook]
)
def test_an_export_gives_the_same_common_tables(tmp_path, synthetic, clean, save):
    for source in synthetic.rglob("*.csv.gz"):
        kind, *rest = source.relative_to(synthetic).parts
        path = (
            tmp_path.joinpath("data", kind, "it's 3.1 [1]", *rest).with_suffix("").with_suffix("")
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        save(source, path)
    build(study := study_of(tmp_path, tmp_path / "data"), only="/events")
    for name in COMMON:
        assert table(study, name).equals(table(clean, name)), name


def test_no_faulty_row_reaches_the_cohort_or_its_inputs(tmp_path, synthetic, clean, monkeypatch):
    monkeypatch.setattr(faulty_rows, "_add", lambda *_, **__: None)
    write_mimic(tmp_path / "data/mimic", people=160)
    write_eicu(tmp_path / "data/eicu", people=50)
    for name in ("mimic/hosp/labevents", "mimic/icu/icustays", "eicu/lab", "eicu/patient"):
        plain, odd = (read_raw(data / f"{name}.csv.gz") for data in (tmp_path / "data", synthetic))
        assert plain.height < odd.height
    build(study := study_of(tmp_path, tmp_path / "data"), only="/hourly")
    for name in ("main/cohort", "main/hourly", "other/cohort", "other/hourly"):
        assert table(study, f"tasks/m/{name}").equals(table(clean, f"tasks/m/{name}")), name

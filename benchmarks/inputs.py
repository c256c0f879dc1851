"""Large inputs: a source's patients, repeated under new ids. They have size, not variety."""

import argparse
import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from isal import igzip_threaded

from icuflow import synthetic
from icuflow.pipeline.layouts import layout_of
from icuflow.pipeline.sources.locate import database_table

_NUMBERED = {"subject_id", "hadm_id", "stay_id", "patientunitstayid", "patienthealthsystemstayid"}
# Real, but empty in some copies of the demo. A baseline that loads them must pay for them.
_CHART_FILLERS = {"caregiver_id": "subject_id", "storetime": "charttime", "warning": pl.lit("0")}
_HOSPITAL_TABLES = {"patients": 1, "admissions": 1, "labevents": 4, "diagnoses_icd": 4}
_HOSPITAL_TABLES |= {"procedures_icd": 4, "prescriptions": 4}
"""Those of people with no ICU stay, who keep one row in so many."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, help="a folder to repeat; default: generated data")
    parser.add_argument("--copies", type=int, default=200, help="650 of the demo are full size")
    parser.add_argument("--shuffled", action="store_true", help="put the rows in no order")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the inputs")


@contextmanager
def repeated(
    data: Path | None,
    copies: int,
    shuffled: bool,
    keep: Path | None,
    kind: str = "mimic-iv",
    outpatient_copies: int = 0,
) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        name = f"{data.name if data else kind}-{copies}-{outpatient_copies}{'-shuffled' * shuffled}"
        folder = (keep or Path(scratch)).absolute() / name
        if not folder.exists():
            if data is None:
                write = synthetic.write_mimic if kind == "mimic-iv" else synthetic.write_eicu
                write(data := Path(scratch) / "generated", people=1000)
            (draft := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
            _repeat(data, kind, draft, copies, outpatient_copies, shuffled)
            draft.rename(folder)
        megabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
        print(f"{name}: {megabytes:,.0f} MB of .csv.gz", flush=True)
        yield folder


def _repeat(
    data: Path, kind: str, out: Path, copies: int, outpatients: int, shuffled: bool
) -> None:
    files = {name: database_table(data, name, "")[0] for name in layout_of(kind).tables}
    tables = {name: pl.read_csv(path, infer_schema=False) for name, path in files.items()}
    ids = {
        column: pl.concat([rows[column] for rows in tables.values() if column in rows]).unique()
        for column in _NUMBERED & {column for rows in tables.values() for column in rows.columns}
    }
    for name, rows in tables.items():
        if not ids.keys() & rows.columns:
            shutil.copyfile(files[name], out / files[name].name)
            continue
        if name == "chartevents":
            fillers = {c: filler for c, filler in _CHART_FILLERS.items() if c in rows}
            rows = rows.with_columns(pl.coalesce(c, filler) for c, filler in fillers.items())
        rows = rows.with_columns(
            pl.col(column).cast(pl.Enum(known.drop_nulls().sort())).to_physical().cast(pl.Int64)
            for column, known in ids.items()
            if column in rows
        )
        rows = rows.sample(fraction=1, shuffle=True, seed=0) if shuffled else rows
        strides = {column: len(known) for column, known in ids.items() if column in rows}
        with igzip_threaded.open(out / f"{name}.csv.gz", "wb", threads=-1) as file:
            for copy in range(copies + (outpatients if name in _HOSPITAL_TABLES else 0)):
                part = rows if copy < copies else rows.gather_every(_HOSPITAL_TABLES[name])
                # Shuffled, each pass over the rows deals them out to all the copies.
                number = (pl.int_range(pl.len()) * 7919 + copy) % copies
                number = number if shuffled and copy < copies else pl.lit(copy)
                renamed = [pl.col(c) + 10**7 + number * stride for c, stride in strides.items()]
                if "uniquepid" in rows:
                    renamed.append(pl.format("{}-{}", "uniquepid", number).alias("uniquepid"))
                part.with_columns(renamed).write_csv(text := io.BytesIO(), include_header=not copy)
                file.write(text.getvalue())

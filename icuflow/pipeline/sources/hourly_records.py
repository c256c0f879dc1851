"""Reads the records of Challenge 2019, from folders or archives, into one long table."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.sources.batches import COUNTS, Tally
from icuflow.pipeline.sources.locate import HOURLY_RECORD, hospital_of
from icuflow.pipeline.sources.raw_files import reading, require_no_web_page
from icuflow.store.step import Build, Summary

# A published set unpacks to about 130 MB.
_LARGEST_MB = 1000
_LONGEST_HOURS = 10_000
_OF_THE_STAY = ("Age", "Gender", "Unit1", "Unit2", "HospAdmTime")
# Hospital B files ionised calcium in mmol/L under Calcium. No total in mg/dL is so low.
_HIGHEST_IONIZED = 3
_KEYS = ("recordid", "set_name", "hour")


def _files(path: Path) -> Iterator[tuple[str, bytes]]:
    with reading(path):
        if path.suffix.lower() != ".zip":
            yield path.name, path.read_bytes()
            return
        require_no_web_page(path)
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > _LARGEST_MB * 10**6:
                    raise UserError(f"{path} holds over the limit of {_LARGEST_MB:,} MB.")
                yield from ((Path(x).name, archive.read(x)) for x in archive.namelist())
        except zipfile.BadZipFile as error:
            raise EOFError from error


def _wide(raw: list[Path]) -> pl.DataFrame:
    """Records with one header are parsed together, each line after its record's id."""
    records: dict[str, tuple[str, bytes]] = {}
    for path in raw:
        for name, content in _files(path):
            if found := re.fullmatch(HOURLY_RECORD, name):
                record = hospital_of(path), content.removeprefix(b"\xef\xbb\xbf")
                if records.setdefault(found[1].lstrip("0") or "0", record) != record:
                    raise UserError(f"{name} is there twice, and differs. Move the wrong one away.")
    if not records:
        raise UserError(f"{raw[0]} holds no record, such as p000001.psv.")
    by_header = defaultdict(list)
    for number, (hospital, content) in records.items():
        header, *lines = filter(bytes.strip, content.splitlines() or [b"-"])
        if not lines or any(line.count(b"|") != header.count(b"|") for line in lines):
            raise UserError(f"The record {number} is empty or cut off, or is not divided by bars.")
        start = f"\n{number}|{hospital}|".encode()
        by_header[header].append(start + start.join(lines))
    try:
        return pl.concat(starmap(_parsed, by_header.items()), how="diagonal")
    except pl.exceptions.PolarsError:
        raise UserError(
            f"A record in or beside {raw[0]} is not as published: it needs the column ICULOS, and "
            "only numbers or NaN."
        ) from None


def _parsed(header: bytes, records: list[bytes]) -> pl.DataFrame:
    names = [name.strip() for name in header.decode(errors="replace").split("|")]
    schema = {"recordid": pl.Int64, "set_name": pl.String} | dict.fromkeys(names, pl.Float64)
    text = io.BytesIO(b"".join(records)[1:])
    rows = pl.read_csv(text, has_header=False, separator="|", schema=schema, null_values="NaN")
    return rows.with_columns(hour=pl.col("ICULOS").cast(pl.Int64))


def stage_hourly_records(build: Build, raw: list[Path]) -> Summary:
    wide, hour = _wide(raw).sort("recordid", "hour"), pl.col("hour")
    is_first = pl.col("recordid").is_first_distinct()
    is_sound = hour.is_between(1, _LONGEST_HOURS) & (is_first | (hour.diff() > 0))
    if (broken := wide.filter(~is_sound.fill_null(False))).height:
        raise UserError(f"The record {broken[0, 'recordid']} repeats or lacks an hour in ICULOS.")
    parts = []
    for name in (name for name in wide.columns if name not in _KEYS):
        rows = wide.select(*_KEYS, parameter=pl.lit(name), value=name)
        if name in _OF_THE_STAY:  # only the first row's is known at the start
            rows = rows.filter(is_first).with_columns(hour=pl.lit(0, pl.Int64))
        parts.append(rows.drop_nulls("value"))
    is_ionized = (pl.col("parameter") == "Calcium") & (pl.col("value") < _HIGHEST_IONIZED)
    parameter = pl.when(is_ionized).then(pl.lit("Ionized calcium")).otherwise("parameter")
    table = pl.concat(parts).with_columns(parameter=parameter)
    table.write_parquet(build.out, compression="snappy")
    counts = table.group_by(item="parameter").len("rows").with_columns(table=pl.lit(build.out.stem))
    Tally.write_counts(build.out, pl.DataFrame(counts.to_dicts(), COUNTS))
    facts = {"raw rows": wide.height, "records": wide["recordid"].n_unique()}
    return Summary({**facts}, checks=[Tally(build.progress, 0).check()])

"""Reads the record files of Challenge 2012, from folders or archives, into one table."""

import gzip
import io
import tarfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.sources.locate import set_name
from icuflow.pipeline.sources.raw_files import reading
from icuflow.pipeline.store.step import Build, Check, Summary

_LINE = r"^(?<hour>\d{1,4}):(?<minute>\d\d),(?<parameter>[^,]*),(?<value>[^,]+)$"


def _record_files(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.suffix == ".txt":
        yield path.stem, path.read_bytes()
        return
    with reading(path):
        try:
            # Unpacked whole, since tarfile stops short of the checksum that shows a cut.
            with tarfile.open(fileobj=io.BytesIO(gzip.decompress(path.read_bytes()))) as archive:
                for member in archive:
                    name = Path(member.name)
                    if name.match("[0-9]*.txt") and (file := archive.extractfile(member)):
                        yield name.stem, file.read()
        except tarfile.TarError as error:
            raise EOFError from error


def stage_records(build: Build, raw: list[Path]) -> Summary:
    records = pl.DataFrame(
        [
            (str(path), set_name(path), name, content.decode("utf-8-sig", errors="replace"))
            for path in raw
            for name, content in _record_files(path)
        ],
        schema=dict.fromkeys(["file", "set_name", "recordid", "line"], pl.String),
        orient="row",
    )
    lines = (
        records.with_columns(pl.col("line").str.split("\n"))
        .explode("line")
        .with_columns(pl.col("line").str.strip_chars())
        .filter(~pl.col("line").str.contains("(?i)^(,*|time,parameter,value)$"))
        .with_columns(
            pl.col("line").str.extract_groups(_LINE).struct.unnest(),
            pl.col("recordid").cast(pl.Int64, strict=False),
        )
    )
    # Rows with no parameter occur in set C, and say nothing.
    lines = lines.filter(~pl.col("line").str.contains(r"^[\d:]+,,"))
    broken = lines.filter(pl.col("hour").is_null() | pl.col("recordid").is_null())
    if not broken.is_empty():
        raise UserError(
            f"{broken['file'][0]} is cut off or damaged: a record is named by its number, "
            "and each of its lines reads HH:MM,Parameter,Value."
        )
    if lines.select("set_name", "recordid").n_unique() < records.height:
        raise UserError(f"A record beside or in {raw[0]} is empty or repeated.")
    table = lines.select(
        "recordid",
        "set_name",
        "parameter",
        minute=60 * pl.col("hour").cast(pl.Int64) + pl.col("minute").cast(pl.Int64),
        value=pl.col("value").cast(pl.Float64, strict=False),
    )
    table.write_parquet(build.out)
    unparsed = table["value"].null_count()
    check = Check("values_parse", unparsed == 0, f"{unparsed:,} values did not parse")
    return Summary({"raw rows": table.height, "records": records.height}, checks=[check])

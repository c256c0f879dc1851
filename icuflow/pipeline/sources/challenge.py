"""Reads the record files of Challenge 2012, from folders or archives, into one table."""

import io
import tarfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from isal import igzip

from icuflow.errors import UserError
from icuflow.pipeline.sources.batches import COUNTS, Tally
from icuflow.pipeline.sources.locate import set_name
from icuflow.pipeline.sources.raw_files import reading, require_no_web_page
from icuflow.pipeline.sources.value_parsing import BOUND
from icuflow.store.step import Build, Summary

_LINE = r"^(?<hour>[0-9]{1,4}):(?<minute>[0-5][0-9])(?::00)?,(?<parameter>[^,]*),(?<value>[^,]+)$"
# A published set unpacks to about 35 MB.
_LARGEST_MB = 500


def _record_files(path: Path) -> Iterator[tuple[str, bytes]]:
    require_no_web_page(path)
    is_record = path.suffix.lower() == ".txt"
    # Unpacked whole, since tarfile stops short of the checksum that shows a cut.
    with reading(path), path.open("rb") if is_record else igzip.open(path) as file:
        content = file.read(_LARGEST_MB * 10**6)
        if file.read(1):
            raise UserError(f"{path} holds over the limit of {_LARGEST_MB} MB.")
        if is_record:
            yield path.stem, content
            return
        try:
            with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
                for member in archive:
                    name, start = Path(member.name), member.offset_data
                    if name.match("[0-9]*.txt") and member.isfile():
                        yield name.stem, content[start : start + member.size]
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
    records = _one_copy(records)
    lines = (
        records.with_columns(
            pl.col("line").str.replace_many(["\r", '"'], ["\n", ""]).str.split("\n")
        )
        .explode("line")
        .with_columns(pl.col("line").str.strip_chars())
        .filter(~pl.col("line").str.contains("(?i)^(,*|time,parameter,value)$"))
        .with_columns(
            pl.col("line").str.extract_groups(_LINE).struct.unnest(),
            pl.col("recordid").cast(pl.Int64, strict=False),
        )
    )
    # Rows with no parameter occur in set C, and say nothing.
    nameless = lines.height
    lines = lines.filter(~pl.col("line").str.contains(r"^[\d:]+,,"))
    nameless -= lines.height
    broken = lines.filter(pl.col("hour").is_null() | pl.col("recordid").is_null())
    if not broken.is_empty():
        raise UserError(
            f"{broken['file'][0]} is cut off or damaged: a record is named by its number, "
            "and each of its lines reads HH:MM,Parameter,Value."
        )
    if not 0 < records.height == lines.select("set_name", "recordid").n_unique():
        raise UserError(f"A record beside or in {raw[0]} is missing, empty or repeated.")
    table = lines.select(
        "recordid",
        "set_name",
        pl.col("parameter").str.strip_chars(),
        minute=60 * pl.col("hour").cast(pl.Int64) + pl.col("minute").cast(pl.Int64),
        value=pl.col("value")
        .str.strip_chars()
        .str.replace(BOUND, "")
        .cast(pl.Float64, strict=False),
    )
    table.write_parquet(build.out)
    counts = table.group_by(item="parameter").len("rows").to_dicts()
    counts = [row | {"table": build.out.stem} for row in [*counts, {"rows": nameless}]]
    Tally.write_counts(build.out, pl.DataFrame(counts, COUNTS))
    unparsed = table["value"].null_count()
    if 2 * unparsed > table.height:
        raise UserError(f"{raw[0]}: {unparsed:,} of {table.height:,} values are no numbers.")
    check = Tally(build.progress, 0, unparsed=Counter(value=unparsed)).check()
    return Summary({"raw rows": table.height + nameless, "records": records.height}, checks=[check])


def _one_copy(records: pl.DataFrame) -> pl.DataFrame:
    """A set may be there both as an archive and as a folder."""
    is_packed = pl.col("file").str.to_lowercase().str.ends_with(".gz")
    has_both = is_packed.n_unique().over("set_name") == 2
    copies = records.filter(has_both).with_columns(pl.col("line").str.replace_all("\r", ""))
    differing = copies.filter(pl.len().over("set_name", "recordid", "line") != 2)
    if differing.height:
        raise UserError(
            f"{differing[0, 'set_name']} is there as a folder and as an archive, and they differ. "
            "Move the wrong one away."
        )
    return records.filter(is_packed | ~has_both)

"""Large tables are processed one range of patients at a time, which bounds the memory."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from icuflow.pipeline import database

_ROWS_PER_GB = 1_500_000
_ROWS_SORTED_AT_ONCE = 4_000_000
ROW_GROUP_ROWS = 122_880  # DuckDB's own
_WHOLE_ADMISSIONS = """
    WITH spans AS (
        SELECT min(patientunitstayid) AS low, max(patientunitstayid) AS high
        FROM unit_stays GROUP BY admission_id),
    gaps AS (
        SELECT low FROM spans
        QUALIFY low > max(high) OVER (ORDER BY low ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW))
    SELECT low FROM unnest(?) AS cuts (cut) ASOF JOIN gaps ON cut <= low"""


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Only what queries skip by gets statistics, and only text a dictionary: twice as quick."""
    ids = [field.name for field in schema if pa.types.is_integer(field.type)]
    texts = [field.name for field in schema if not pa.types.is_primitive(field.type)]
    return pq.ParquetWriter(
        path,
        schema,
        compression="snappy",
        use_dictionary=texts,
        write_statistics=ids,
        store_schema=False,
    )


def write_for_sharding(
    path: Path, empty: pl.DataFrame, batches: Iterable[pl.DataFrame], key: str | None
) -> None:
    """Rows in no order are sorted in runs. Else every shard would have to read all of them."""
    held = empty
    with _writer(path, empty.to_arrow().schema) as writer:
        for rows in batches:
            if key and rows[key].rle().len() > rows.height / 4:
                held = held.vstack(rows)
            else:
                writer.write_table(rows.to_arrow(), ROW_GROUP_ROWS)
            if key and held.height >= _ROWS_SORTED_AT_ONCE:
                writer.write_table(held.sort(key).to_arrow(), ROW_GROUP_ROWS)
                held = empty
        if key and held.height:
            writer.write_table(held.sort(key).to_arrow(), ROW_GROUP_ROWS)


def write_parts(path: Path, parts: Iterator[pa.RecordBatchReader]) -> None:
    first = next(parts)
    with _writer(path, first.schema) as writer:
        for part in chain([first], parts):
            for batch in part:
                writer.write_batch(batch)


def count(tables: Iterable[Path], memory_gb: float) -> int:
    rows = sum(pq.read_metadata(path).num_rows for path in tables)
    return max(1, math.ceil(rows / (_ROWS_PER_GB * memory_gb)))


def conditions(
    db: database.Connection, tables: Iterable[Path], key: str, memory_gb: float, has_units: bool
) -> list[str]:
    """SQL for each shard. Together they take every row once.

    With the table `unit_stays`, the rows of one hospital stay are never parted.
    """
    sizes = {path: pq.read_metadata(path).num_rows for path in tables}
    if (shards := count(sizes, memory_gb)) == 1:
        return ["true"]
    largest = database.read(db, max(sizes, key=sizes.__getitem__))
    shares = [shard / shards for shard in range(1, shards)]
    sample = largest.select(key).filter(f"random() < {200_000 / max(sizes.values())}")
    [(cuts,)] = sample.aggregate(f"quantile_disc({key}, {shares})").fetchall()
    if has_units and cuts:
        cuts = [cut for (cut,) in db.execute(_WHOLE_ADMISSIONS, [cuts]).fetchall()]
    first, *_, last = cuts = [*sorted(set(cuts or [0])), 2**63 - 1]
    between = [f"{key} >= {low} AND {key} < {high}" for low, high in pairwise(cuts)]
    return [f"{key} < {first} OR {key} = {last} OR {key} IS NULL", *between]

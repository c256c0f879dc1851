"""The usual ways to read MIMIC-IV: load it whole into DuckDB, or filter it with pandas."""

import tempfile
from pathlib import Path

import duckdb
import pandas as pd

from icuflow.synthetic.simulation import dictionary

# The types of the official loader's schema. Other columns are text.
_TYPES = {
    "INTEGER": "labevent_id subject_id hadm_id stay_id caregiver_id specimen_id itemid",
    "TIMESTAMP": "charttime storetime",
    "DOUBLE": "valuenum ref_range_lower ref_range_upper",
    "SMALLINT": "warning",
}
TABLES = {"chartevents": "vital", "labevents": "lab_event"}


def load_into_duckdb(folder: Path) -> None:
    types = {column: kind for kind, columns in _TYPES.items() for column in columns.split()}
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect(f"{scratch}/mimic.db") as db:
        db.execute("SET enable_progress_bar = false")
        for table in TABLES:
            file = folder / f"{table}.csv.gz"
            columns = [f"{name} {types.get(name, 'TEXT')}" for name in pd.read_csv(file, nrows=0)]
            db.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            dialect = """(HEADER, DELIM ',', QUOTE '"', ESCAPE '"')"""
            db.execute(f"COPY {table} FROM ? {dialect}", [str(file)])


def read_with_pandas(folder: Path) -> dict[str, pd.DataFrame]:
    """The dictionary's items, in chunks, and only the columns that are used."""
    items = [
        int(item.item) for concept in dictionary().values() for item in concept.items("mimic-iv")
    ]
    columns, tables = ["subject_id", "itemid", "charttime", "valuenum"], {}
    for table in TABLES:
        chunks = pd.read_csv(folder / f"{table}.csv.gz", usecols=columns, chunksize=1_000_000)
        rows = pd.concat(chunk[chunk["itemid"].isin(items)].dropna() for chunk in chunks)
        tables[table] = rows.assign(charttime=pd.to_datetime(rows["charttime"]))
    return tables

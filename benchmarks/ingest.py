"""From raw files to the common tables. The ratio is that to DuckDB's load."""

from typing import Any

from benchmarks.commands import new_study, run_until
from benchmarks.inputs import add_options, repeated
from benchmarks.stock_ingest import load_into_duckdb, read_with_pandas
from benchmarks.timing import in_turns

__all__ = ["add_options", "run"]


def run(**inputs: Any) -> float:
    with repeated(**inputs) as folder, new_study(folder) as study:
        ours, loading, reading = in_turns(
            {
                "icuflow run --until sources": lambda: run_until("sources", study),
                "DuckDB, loading both event tables": lambda: load_into_duckdb(folder),
                "pandas, in chunks": lambda: read_with_pandas(folder),
            },
            rounds=1,
        )
    print(f"against pandas: {reading / ours:.2f}")
    return loading / ours

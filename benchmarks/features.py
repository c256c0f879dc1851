"""From raw files to hourly tensors with MICE, and graphs, against DuckDB's load alone."""

from typing import Any

from benchmarks.commands import new_study, run_until
from benchmarks.inputs import add_options, repeated
from benchmarks.stock_ingest import load_into_duckdb
from benchmarks.timing import in_turns

__all__ = ["add_options", "run"]


def run(**inputs: Any) -> float:
    with repeated(**inputs) as folder, new_study(folder) as study:

        def with_another_window() -> None:
            study.write_text(study.read_text() + "window_hours = 24\n")
            print(f"raw tables read again: {run_until('features', study).count('/staged/')}")

        ours, loading, _ = in_turns(
            {
                "icuflow run --until features": lambda: print(run_until("features", study)),
                "DuckDB, loading both event tables": lambda: load_into_duckdb(folder),
                "icuflow, after a change of window": with_another_window,
            },
            rounds=1,
        )
    return loading / ours

"""What `predict` writes and says."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.cli.terminal import plain_console, showing_progress
from icuflow.errors import UserError
from icuflow.files import replacing
from icuflow.pipeline.report.spreadsheets import as_text
from icuflow.predicting.model import load_model

# All the columns that either file can have, by which one from an earlier call is known.
_IDS = {"subject_id", "stay_id", "hour", "origin", "predicted_at", "predicted_on"}
_SCORES = {"is_above_threshold", "caution", "target", "horizon_days", "last_value", "low", "high"}


def predict_in_terminal(bundle: Path, out: Path, device: str, **reading: Any) -> None:
    unscored = out.with_suffix(f".unscored{out.suffix}")
    _require_ours(out, "prediction", _SCORES)
    _require_ours(unscored, "reason", set())
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the notes repeat it
        console, model = plain_console(), load_model(bundle, device)
    with showing_progress() as progress:
        scores = model.predict(progress=progress, **reading)
    _write(out, scores.predictions)
    _write(unscored, scores.unscored)
    for note in scores.notes:
        console.print(f"note: {note}", style="yellow")
    for reason, count in scores.unscored["reason"].value_counts().sort("reason").rows():
        console.print(f"{count:,} not scored: {reason}")
    if scores.unscored.height:
        console.print(f"They are listed in {unscored}")
    if "caution" in scores.predictions and (marked := scores.predictions["caution"].count()):
        console.print(f"{marked:,} are not to be trusted. The column `caution` says why.")
    console.print(f"{scores.predictions.height:,} predictions in {out}")


def _require_ours(file: Path, column: str, others: set[str]) -> None:
    if not file.exists():
        return
    with suppress(pl.exceptions.PolarsError, OSError):
        scan = pl.scan_csv if _is_csv(file) else pl.scan_parquet
        names = set(scan(file, glob=False).collect_schema())
        is_scores = column == "reason" or names & _SCORES
        if is_scores and {"subject_id", column} <= names <= {*_IDS, *others, column}:
            return
    raise UserError(f"{file} exists, and is no output of `icuflow predict`. Name another --out.")


def _write(file: Path, rows: pl.DataFrame) -> None:
    with replacing(file) as partial:
        partial.touch(0o600)  # these are patients' rows, outside any workspace
        if _is_csv(file):
            rows = rows.with_columns(pl.col(pl.String).map_elements(as_text, pl.String))
            rows.write_csv(partial, include_bom=True, datetime_format="%Y-%m-%d %H:%M:%S")
        else:
            rows.write_parquet(partial)


def _is_csv(file: Path) -> bool:
    return file.suffix.lower() == ".csv"

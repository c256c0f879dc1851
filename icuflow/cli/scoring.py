"""What `predict` writes and says."""

from pathlib import Path

from icuflow.cli.terminal import plain_console, showing_progress
from icuflow.files import replacing
from icuflow.predicting import load_model


def predict_in_terminal(
    bundle: Path, kind: str, path: Path, time_unit: str | None, out: Path
) -> None:
    console, model = plain_console(), load_model(bundle)
    with showing_progress() as progress:
        scores = model.predict(kind, path, time_unit, progress)
    unscored = out.with_suffix(".unscored.parquet")
    for file, rows in ((out, scores.predictions), (unscored, scores.unscored)):
        with replacing(file) as partial:
            partial.touch(0o600)  # these are patients' rows, outside any workspace
            rows.write_parquet(partial)
    for note in scores.notes:
        console.print(f"note: {note}", style="yellow")
    for reason, count in scores.unscored["reason"].value_counts().sort("reason").rows():
        console.print(f"{count:,} not scored: {reason}")
    if scores.unscored.height:
        console.print(f"They are listed in {unscored}")
    console.print(f"{scores.predictions.height:,} predictions in {out}")

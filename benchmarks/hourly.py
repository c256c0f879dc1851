"""From Challenge 2019's raw files to each hour's statistics, against the usual pandas code."""

import argparse
import zipfile
from pathlib import Path

import pandas as pd

from benchmarks.commands import new_study
from benchmarks.timing import in_turns
from icuflow.models.tensor_file import TensorFile
from icuflow.store.builder import Builder
from icuflow.store.step import with_ancestors
from icuflow.workflow.plan import Plan

_TASK = '[tasks.sepsis]\nkind = "sepsis"\nsource = "main"\n'
_WINDOW = 24
_NO_MEASUREMENTS = ["Age", "Gender", "Unit1", "Unit2", "EtCO2", "ICULOS", "SepsisLabel"]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="a folder of training_setX.zip")


def with_pandas(data: Path) -> None:
    frames = {}
    for path in sorted(data.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".psv")]
            frames |= {name: pd.read_csv(archive.open(name), sep="|") for name in names}
    rows = pd.concat(frames, names=["stay", "row"])
    raw, hour = rows.drop(columns=_NO_MEASUREMENTS), rows["ICULOS"]
    last = raw.groupby("stay").ffill()
    stays = last.groupby("stay")
    windows = stays.rolling(_WINDOW, min_periods=1)
    seen_at = raw.notna().mul(hour, axis=0).where(raw.notna()).groupby("stay").ffill()
    parts = [windows.mean(), windows.std(ddof=0), windows.min(), windows.max()]
    parts.append(raw.groupby("stay").rolling(_WINDOW, min_periods=1).count())
    parts = [part.droplevel(0) for part in parts]
    parts += [last, seen_at.rsub(hour, axis=0), stays.diff(_WINDOW - 1), stays.diff(6)]
    print(f"pandas: {pd.concat(parts, axis=1).shape}")


def with_icuflow(data: Path) -> None:
    """Only the steps that lead to these statistics."""
    with new_study(data, "challenge-2019", _TASK) as study:
        plan = Plan.load(study)
        workspace, summary = plan.claim_workspace(), plan.step_named("main/summary")
        workspace.prepare(steps := with_ancestors([summary]))
        builder = Builder(workspace, plan.study.resources)
        for step in steps:
            builder.bring_up_to_date(step, lambda *_: None)
        view = TensorFile(workspace.path(summary), "summary").all.inputs
        shapes = [part.features.shape for part in view.parts()]
        print(f"icuflow: {sum(rows for rows, _ in shapes), shapes[0][1]}")


def run(data: Path) -> float:
    contenders = {"icuflow": lambda: with_icuflow(data), "pandas": lambda: with_pandas(data)}
    ours, theirs = in_turns(contenders, rounds=1)
    return theirs / ours

"""`predict_frames` on one patient, against `predict` on the same patient's files."""

import argparse
import os
import subprocess
import sys
import warnings
from pathlib import Path
from statistics import median

import polars as pl

import icuflow
from benchmarks.timing import seconds

_FROM_FILES = """
import sys, timeit, icuflow
model = icuflow.load_model(sys.argv[1])
print(*timeit.repeat(lambda: model.predict("table", sys.argv[2]), number=1, repeat=4)[1:])"""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path, help="a folder with events.parquet and patients.parquet")
    parser.add_argument("--release", type=Path, help="a checkout whose `predict` is the baseline")


def run(bundle: Path, data: Path, release: Path | None) -> float:
    frames = [pl.read_parquet(data / f"{name}.parquet") for name in ("events", "patients")]
    with warnings.catch_warnings(action="ignore"):  # a bundle of that release is stale today
        model = icuflow.load_model(bundle)
    command = [sys.executable, "-P", "-c", _FROM_FILES, str(bundle), str(data)]
    environment = os.environ | ({"PYTHONPATH": str(release)} if release else {})
    theirs, ours = [], []
    for _ in range(3):
        theirs += map(float, subprocess.check_output(command, env=environment).split())
        ours += [seconds(lambda: model.predict_frames(*frames)) for _ in range(20)]
    print(f"{frames[0].height:,} values\npredict: {1000 * median(theirs):.0f} ms")
    print(f"predict_frames: {1000 * median(ours):.0f} ms")
    return median(theirs) / median(ours)

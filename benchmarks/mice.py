"""MICE on hourly rows, against miceforest's defaults, with the error on values that were hidden.

A tenth of the series are hidden whole, since a carried value repeats in the next hour. The patients
are not repeated, since a model could copy from a twin.
"""

import argparse
import tempfile
from pathlib import Path

import miceforest
import numpy as np
import pandas as pd
import torch

from benchmarks.commands import new_study, run_until
from benchmarks.timing import in_turns
from icuflow.pipeline.features.imputation import MOST_ROWS, Imputer
from icuflow.synthetic import write_mimic


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, help="a source's folder; default: generated data")
    parser.add_argument("--kind", default="mimic-iv")
    parser.add_argument("--stays", type=int, default=4000, help="the most to take")


def run(data: Path | None, kind: str, stays: int) -> float:
    with tempfile.TemporaryDirectory() as generated:
        if data is None:
            write_mimic(data := Path(generated), people=stays * 3 // 2)
        with new_study(data, kind) as study:
            run_until("features", study)
            hourly = torch.load(study.parent / "work/tasks/mortality/main/hourly.pt")
    is_known = hourly["mask"][:stays].cummax(dim=1).values.numpy()
    is_usable = is_known.any(axis=1).sum(axis=0) >= 20  # miceforest refuses an empty column
    values, is_known = hourly["values"][:stays].numpy()[..., is_usable], is_known[..., is_usable]
    random, width = np.random.default_rng(0), values.shape[2]
    is_hidden = is_known & (random.random((len(values), 1, width)) < 0.1)
    rows = np.where(is_known & ~is_hidden, values, np.nan).reshape(-1, width)
    print(f"{len(rows):,} rows of {width} variables")
    filled = {"the mean": np.nan_to_num(rows)}

    def with_defaults() -> None:
        kernel = miceforest.ImputationKernel(pd.DataFrame(rows).rename(columns=str), random_state=0)
        kernel.mice(2)
        filled["miceforest"] = kernel.complete_data().to_numpy()

    def with_ours() -> None:
        sample = rows[random.random(len(rows)) < MOST_ROWS / len(rows)]
        filled["icuflow"] = Imputer.fit(sample, range(width)).transform(rows)

    ours, theirs = in_turns({"icuflow": with_ours, "miceforest": with_defaults}, rounds=1)
    for name, found in filled.items():
        errors = (found.reshape(values.shape) - values)[is_hidden]
        print(f"RMSE of {name}, in z-scores: {np.sqrt(np.mean(errors**2)):.3f}")
    return theirs / ours

"""Every command at full size, with its time and peak memory. The ratio is 4 GB over the peak.

Training is cut to one seed and one epoch. Memory is summed over all the processes, without mapped
files, which the system takes back when it needs to.
"""

import argparse
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
import psutil

from benchmarks import inputs
from benchmarks.commands import MORTALITY, command, new_study

_BRIEFLY = """seeds = [1]
settings.lightgbm.num_iterations = 100
settings.coi.epochs = 1
settings.chirp.epochs = 1
settings.mtand.epochs = 1
"""
_KIDNEY = f"""[tasks.failure]
kind = "kidney-failure"
source = "main"
{_BRIEFLY}
[tasks.egfr]
kind = "kidney-forecast"
source = "main"
seeds = [1]
settings.lightgbm.num_iterations = 100
settings.eigen_transformer = {{ epochs = 1, layers = 2 }}
"""


def add_options(parser: argparse.ArgumentParser) -> None:
    inputs.add_options(parser)
    parser.add_argument("--kind", choices=["mimic-iv", "eicu"], default="mimic-iv")
    parser.add_argument(
        "--outpatient-copies",
        type=int,
        default=0,
        help="of people with no ICU stay; 3000 of the demo are full size",
    )


def run(kind: str, **given: Any) -> float:
    tasks = MORTALITY + _BRIEFLY + _KIDNEY * (kind == "mimic-iv")
    with inputs.repeated(kind=kind, **given) as folder, new_study(folder, kind, tasks) as study:
        peaks = [_peak("run", study), _peak("run", study), _peak("status", study)]
        for task in sorted(study.parent.glob("work/tasks/*")):
            cohort = pl.read_parquet(task / "main/cohort.parquet")
            megabytes = (task / "report.html").stat().st_size / 1e6
            print(f"{task.name}: {cohort.height:,} people, and a report of {megabytes:.1f} MB")
            who = ("--task", task.name, "--id", cohort[0, "subject_id"])
            peaks.append(_peak("explain", study, *who))
        new = ("--kind", kind, "--path", folder, "--out", study.parent / "scores.parquet")
        peaks.append(_peak("predict", study.parent / "work/tasks/mortality/models/ensemble", *new))
    return 4 / max(peaks)


def _peak(*arguments: object) -> float:
    """In GB. It also prints each step that took over 3 seconds, with the peak while it ran."""
    started, peaks, log = time.monotonic(), [0.0], Path(str(arguments[1])).with_suffix(".log")
    with log.open("w") as written, log.open() as read:
        process = psutil.Popen(command(*arguments), stdout=written)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                usage = [each.memory_info() for each in (process, *process.children(True))]
                peaks[-1] = max(peaks[-1], sum(use.rss - use.shared for use in usage) / 1e9)
            for step, seconds in re.findall(r"built +(\S+) \(([\d.]+) s", read.read()):
                if float(seconds) > 3:
                    print(f"    {step}: {seconds} s, {peaks[-1]:.1f} GB", flush=True)
                peaks.append(0)
            time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    print(
        f"icuflow {arguments[0]}: {time.monotonic() - started:.1f} s, {max(peaks):.1f} GB",
        flush=True,
    )
    return max(peaks)

"""Five seeds of each sequence model at its paper's sizes, against five eager runs in a row.

The ratio is the lowest of the models'. Ours includes starting its worker processes.
"""

import argparse
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from benchmarks import tensors
from benchmarks.stock_sequences import Stock, collate_graphs
from benchmarks.stock_training import train_stock
from benchmarks.timing import in_turns
from icuflow.models import workers
from icuflow.models.catalog import Entry
from icuflow.models.devices import chosen_device
from icuflow.models.inputs import Examples
from icuflow.models.jobs import Job
from icuflow.models.tensor_file import TensorFile

_SEEDS = range(42, 47)
# Where the paper's sizes depend on its data: 11 heads of 4 channels, and 2 blocks.
_DESIGNED = {"eigen_transformer": {"heads": 11, "width": 44, "layers": 2}}
_COI_VARIABLES = 13


def add_options(parser: argparse.ArgumentParser) -> None:
    usual = ["classifiers/coi", "classifiers/gru_d", "forecasters/eigen_transformer"]
    parser.add_argument("--models", nargs="+", default=usual, metavar="FAMILY/NAME")
    parser.add_argument("--rows", type=int, default=1600, help="of training data")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--warm", action="store_true", help="start our workers beforehand")


def run(models: list[str], rows: int, epochs: int, warm: bool) -> float:
    ratios = []
    for name in ["classifiers/bilstm"] * warm + models:
        family: Any = name.partition("/")[0]
        if not warm:
            workers.stop_workers()
        with tempfile.TemporaryDirectory() as folder:
            ratios.append(
                _compare(Entry(family, name.partition("/")[2]), Path(folder), rows, epochs)
            )
        print(f"{name}: {ratios[-1]:.2f} times stock")
    return min(ratios[warm:])


def _compare(entry: Entry, folder: Path, rows: int, epochs: int) -> float:
    kind, file = entry.load(), folder / "tensors.pt"
    given = {**kind.presets.get("paper", {}), **_DESIGNED.get(entry.name, {})}
    given.pop("imbalance", None)  # both sides get the same patients
    settings = kind.Settings(**given | {"epochs": epochs, "patience": epochs})
    torch.manual_seed(0)
    total = rows * 85 // 70
    examples = tensors.of_representation(kind.representation, total)
    if kind.grid:  # a model of the Chain-of-Influence paper
        examples = tensors.hourly(total, _COI_VARIABLES)
    fold = (torch.arange(total) < rows).to(torch.int8)
    torch.save({**vars(examples.inputs), "label": examples.label, "fold": fold}, file)
    parts = TensorFile(file, kind.representation).holding_out(0)

    preparer = Stock(kind(settings, examples.first()))
    collate = collate_graphs if kind.representation == "graphs" else None
    loaders = [
        DataLoader(
            preparer.dataset(part), settings.batch_size, part is parts[0], collate_fn=collate
        )
        for part in parts
    ]
    threads = workers.threads_of_a_fit(None, preparer)
    device = chosen_device("auto").type
    jobs = [
        Job(entry, asdict(settings), file, seed, 0, folder / f"{seed}.npz", threads, device)
        for seed in _SEEDS
    ]
    run = (
        workers.run_on_gpus if device == "cuda" else partial(workers.run_in_processes, threads=None)
    )
    theirs, ours = in_turns(
        {
            f"{entry.name}, stock": partial(_five_stock_runs, kind, settings, examples, loaders),
            f"{entry.name}, icuflow": lambda: run(jobs, progress=lambda: None),
        },
        rounds=1,
    )
    return theirs / ours


def _five_stock_runs(kind: Any, settings: Any, examples: Examples, loaders: list[Any]) -> None:
    for seed in _SEEDS:
        torch.manual_seed(seed)
        train_stock(Stock(kind(settings, examples.first())), loaders[0], loaders[1], settings)

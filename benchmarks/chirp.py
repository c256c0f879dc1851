"""An epoch of CHIRP-Net at the paper's sizes, against PyG's layers and loader."""

import argparse
import copy
from dataclasses import replace
from statistics import median

import torch
from torch_geometric.loader import DataLoader

from benchmarks import tensors
from benchmarks.stock_chirp import StockChirp
from benchmarks.stock_training import train_stock
from benchmarks.timing import in_turns, seconds
from icuflow.models.classifiers.chirp import ChirpNet, ChirpSettings
from icuflow.models.contract import Fit
from icuflow.models.devices import chosen_device
from icuflow.models.pyg import StayGraphs


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stays", type=int, default=640, help="to train on; the paper has 21799")


def run(stays: int) -> float:
    torch.manual_seed(0)
    settings = replace(ChirpSettings(**ChirpNet.presets["paper"]), epochs=1)
    train, validation = tensors.graphs(stays), tensors.graphs(stays * 15 // 70)
    ours = ChirpNet(settings, train.first())
    stock = StockChirp(copy.deepcopy(ours))
    loaders = [
        DataLoader(list(StayGraphs(part, torch.arange(len(part)), [])), 32, shuffle=part is train)
        for part in (train, validation)
    ]
    device = chosen_device("auto")
    print(f"{stays:,} stays, {len(train.inputs.edge_features) // stays} edges each, {device}")
    theirs, mine = in_turns(
        {
            "HeteroConv of GATv2Conv": lambda: train_stock(stock, *loaders, settings),
            "icuflow": lambda: ours.fit(train, validation, Fit(0, device=device)),
        },
        rounds=3,
    )
    ours.cpu()
    singles = [validation.inputs.take(torch.tensor([stay])) for stay in range(len(validation))]
    latency = median(seconds(lambda: ours.predict(stay)) for stay in singles)  # noqa: B023
    print(f"scoring one stay on the CPU: {1000 * latency:.1f} ms")
    return theirs / mine

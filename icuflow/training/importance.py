"""A model's explanations, added up over test patients, with the deletion tests that check them."""

import json
from pathlib import Path
from typing import Any

import torch

from icuflow.models.explanations import influence, observations
from icuflow.models.inputs import Graphs, Hourly
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.small_cells import FEWEST
from icuflow.store.step import Build, Summary
from icuflow.training.bundle import Bundle

_MOST_PATIENTS = 200


def explain_cohort(build: Build, bundle: Path, tensors: Path) -> Summary:
    model = Bundle.read(bundle, build.device)
    data = TensorFile(tensors, model.representation)
    inputs = data.examples("test").at_most(_MOST_PATIENTS).inputs
    found: dict[str, Any] = {"patients": 0, "deletions": []}
    if len(inputs) >= FEWEST:
        explain: Any = _of_graphs if isinstance(inputs, Graphs) else _of_sequences
        sizes, attention, deletions = explain(model.fits(inputs), inputs)
        names = [*data.contents["variables"], *data.contents["static_names"]]
        found = {
            "patients": len(inputs),
            "variables": dict(zip(names, _shares(sizes), strict=False)),
            "attention": _shares(attention),
            "deletions": deletions,
        }
    build.out.write_text(json.dumps(found, indent=1))
    rows = [
        {name: cell if name == "deleted" else cell["value"] for name, cell in row.items()}
        for row in found["deletions"]
    ]
    return Summary(tables={"change in the logit, by rank": rows})


def _shares(sizes: torch.Tensor) -> list[float]:
    return (sizes / sizes.sum()).nan_to_num().tolist()


def _of_sequences(fits: list[Any], inputs: Hourly) -> tuple[Any, ...]:
    found = influence.Influence.of(fits, inputs)
    deletions = influence.deletion_tests(fits, inputs, found)
    return found.contributions.sum(dim=(0, 1)), found.temporal_attention.sum(dim=0), deletions


def _of_graphs(fits: list[Any], graphs: Graphs) -> tuple[Any, ...]:
    parts = torch.arange(len(graphs)).split(32)  # gradients keep every layer's edges in memory
    sizes = torch.cat([observations.attributions(fits, graphs.take(part)) for part in parts]).abs()
    by_variable = graphs.node_variable[graphs.node_of_edge].bincount(sizes, len(graphs.is_lab))
    return by_variable, torch.empty(0), observations.deletion_tests(fits, graphs, sizes)

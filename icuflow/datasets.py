"""A task's tensors and graphs, for users' own code."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from icuflow.errors import UserError
from icuflow.models.inputs import Examples, Graphs
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.store.step import with_ancestors
from icuflow.pipeline.store.workspace import Workspace
from icuflow.workflow.plan import Plan

if TYPE_CHECKING:
    from icuflow.models.pyg import StayGraphs


@dataclass(frozen=True)
class HourlyTensors:
    values: Tensor
    """[stay, hour, variable]: z-scores with every gap filled."""
    mask: Tensor
    """True where the value was measured in that hour."""
    since_seen: Tensor
    static: Tensor
    label: Tensor
    stay_id: Tensor
    variables: list[str]
    static_names: list[str]


def load_hourly(
    study: str | Path, task: str | None = None, source: str | None = None, split: str | None = None
) -> HourlyTensors:
    """By default: the study's one mortality task, its training source, and all splits."""
    contents, rows = _load(study, task, source, split, "hourly.pt")
    chosen = {field.name: contents[field.name] for field in fields(HourlyTensors)}
    chosen |= {name: value[rows] for name, value in chosen.items() if torch.is_tensor(value)}
    return HourlyTensors(**chosen)


def load_graphs(
    study: str | Path, task: str | None = None, source: str | None = None, split: str | None = None
) -> "StayGraphs":
    """A PyG dataset of one `HeteroData` per stay. The defaults are those of `load_hourly`."""
    from icuflow.models.pyg import StayGraphs

    contents, rows = _load(study, task, source, split, "graphs.pt")
    examples = Examples.from_file(contents, Graphs).take(rows)
    return StayGraphs(examples, contents["stay_id"][rows], contents["variables"])


def _load(
    study: str | Path, task: str | None, source: str | None, split: str | None, file: str
) -> tuple[dict[str, Any], Tensor]:
    plan = Plan.load(Path(study))
    tasks = plan.study.tasks
    stays = [name for name in tasks if tasks[name].kind == "icu-mortality"]
    if task is None and len(stays) != 1:
        raise UserError(f"Name a mortality task. The study has: {', '.join(stays) or 'none'}.")
    task = task or stays[0]
    require_known("task", [task], tasks)
    source = source or tasks[task].source
    require_known("source", [source], tasks[task].sources)
    if tasks[task].kind != "icu-mortality":
        raise UserError(f"{task} is a kidney task. Open its .pt files with torch.load.")
    [step] = [step for step in plan.steps if step.output == f"tasks/{task}/{source}/{file}"]
    workspace = Workspace(plan.study.workspace)
    if not workspace.survey(with_ancestors([step]))[step].is_current:
        raise UserError(f"{step.output} is out of date. Run: icuflow run {study} --until features")
    contents = torch.load(workspace.root / step.output, weights_only=True, mmap=True)
    splits = np.array(contents["split"])
    require_known("split", [split] if split else [], set(splits))
    return contents, torch.from_numpy(np.flatnonzero(splits == (split or splits)))

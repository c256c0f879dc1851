"""A task's tensors and graphs, for users' own code."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from icuflow.errors import UserError
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.settings import require_known
from icuflow.workflow.plan import Plan

if TYPE_CHECKING:
    from icuflow.models.pyg import StayGraphs

_MOST_CELLS = 10**9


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
    hour: Tensor | None
    """For an hourly task, where each row is a window, the hour at which it ends."""
    variables: list[str]
    static_names: list[str]


def load_hourly(
    study: str | Path, task: str | None = None, source: str | None = None, split: str | None = None
) -> HourlyTensors:
    """By default: the study's one task about stays, its training source, and all splits."""
    data, rows = _load(study, task, source, split, "hourly")
    chosen, contents = data.at(rows), data.contents
    if chosen.is_view and len(rows) * chosen.first().values.numel() > _MOST_CELLS:
        raise UserError(
            f"These {len(rows):,} windows are over the limit of {_MOST_CELLS:,} cells. "
            "Name a split, or raise the task's every_hours."
        )
    return HourlyTensors(
        **vars(chosen.inputs),
        label=chosen.label,
        stay_id=contents["stay_id"][rows],
        hour=contents["hour"][rows] if chosen.is_view else None,
        variables=contents["variables"],
        static_names=contents["static_names"],
    )


def load_graphs(
    study: str | Path, task: str | None = None, source: str | None = None, split: str | None = None
) -> StayGraphs:
    """A PyG dataset of one `HeteroData` per stay. The defaults are those of `load_hourly`."""
    from icuflow.models.pyg import StayGraphs

    data, rows = _load(study, task, source, split, "graphs")
    return StayGraphs(data.at(rows), data.contents["stay_id"][rows], data.contents["variables"])


def _load(
    study: str | Path, task: str | None, source: str | None, split: str | None, kind: str
) -> tuple[TensorFile, np.ndarray]:
    plan = Plan.load(Path(study))
    tasks = plan.study.tasks
    stays = [name for name in tasks if "stay_id" in tasks[name].ID_COLUMNS]
    if task is None and len(stays) != 1:
        raise UserError(f"Name a task about stays. The study has: {', '.join(stays) or 'none'}.")
    task = task or stays[0]
    require_known("task", [task], tasks)
    source = source or tasks[task].source
    require_known("source", [source], tasks[task].sources)
    if task not in stays:
        raise UserError(f"{task} is not about stays. Open its .pt files with torch.load.")
    step, workspace = plan.tasks[task].prepared.tensors[source][kind], plan.workspace()
    workspace.require_current([step], f"icuflow run {study} --until features")
    data = TensorFile(workspace.path(step), kind)
    splits = set(data.contents["split"])
    require_known("split", [split] if split else [], splits)
    return data, data.rows(*([split] if split else splits))

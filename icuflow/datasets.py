"""A task's tensors and graphs, for users' own code."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from icuflow.errors import UserError
from icuflow.models.inputs import Hourly
from icuflow.models.tensor_file import TensorFile
from icuflow.models.windows import Windows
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
    subject_id: list[int | str]
    stay_id: Tensor | None
    """None unless each row is about a stay."""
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
    is_daily = isinstance(first := chosen.first(), Windows)
    cells = first.dense()[0].numel() if is_daily else first.values.numel() * chosen.is_view
    if len(rows) * cells > _MOST_CELLS:
        raise UserError(
            f"These {len(rows):,} windows are over the limit of {_MOST_CELLS:,} cells. "
            "Name a split, or give the task fewer examples or a shorter window."
        )
    inputs = Hourly(chosen.inputs.static, *chosen.inputs.dense()) if is_daily else chosen.inputs
    return HourlyTensors(
        **vars(inputs),
        label=chosen.label,
        subject_id=[contents["subject_id"][row] for row in rows],
        stay_id=_stay_ids(data, rows),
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
    return StayGraphs(data.at(rows), _stay_ids(data, rows), data.contents["variables"])


def _stay_ids(data: TensorFile, rows: np.ndarray) -> Tensor | None:
    return data.contents["stay_id"][rows] if "stay_id" in data.contents else None


def _load(
    study: str | Path, task: str | None, source: str | None, split: str | None, kind: str
) -> tuple[TensorFile, np.ndarray]:
    plan = Plan.load(Path(study))
    tasks = plan.study.tasks
    stays = [name for name in tasks if "stay_id" in tasks[name].ID_COLUMNS]
    task = plan.task_named(task or (stays[0] if len(stays) == 1 else None))
    source = source or tasks[task].source
    require_known("source", [source], tasks[task].sources)
    made = plan.tasks[task].prepared.tensors[source]
    kind = "daily" if kind == "hourly" and "daily" in made else kind
    if kind not in made:
        raise UserError(f"{task} has no graphs. load_hourly gives its windows of days.")
    step, workspace = made[kind], plan.workspace()
    workspace.require_current([step], f"icuflow run {study} --until features")
    data = TensorFile(workspace.path(step), kind)
    if "number" in data.contents:  # in the place of its rank
        data.all.label = data.contents["number"].float()
    splits = set(data.contents["split"])
    require_known("split", [split] if split else [], splits)
    return data, data.rows(*([split] if split else splits))

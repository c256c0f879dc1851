"""What every `.pt` file holds beside its own tensors: ids, splits, static features and targets."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from icuflow.pipeline.features.scaling import Scaling, read_scaler

Tensors = dict[str, Any]
_BY_ROW = {"example_id": "i8", "fold": "i1", "label": "f4", "length_of_stay_days": "f4"}
_CATEGORIES = {
    "sex": ("female", "male"),
    "unit_type": ("medical", "surgical", "mixed", "coronary", "cardiac_surgery", "neuro"),
}


def static_features(
    examples: pl.DataFrame, scaling: Scaling, categories: list[str]
) -> dict[str, np.ndarray]:
    """What is known on admission. An unknown category has none of its flags set."""
    _, scaler = read_scaler(scaling, "static")
    flags = {
        f"{column}_{value}": found == value
        for column in categories
        for found in [examples[column].to_numpy()]
        for value in _CATEGORIES[column]
    }
    return {"age": np.nan_to_num(scaler.apply(examples["age"].to_numpy())), **flags}


def tensors_of(
    rows: pl.DataFrame,
    static: dict[str, np.ndarray],
    listed: pl.DataFrame | None = None,
    /,
    **contents: Any,
) -> Tensors:
    """Lists are slow to load, so for many rows they can be of a few that are `listed`."""
    listed = rows if listed is None else listed
    contents |= {
        "static": np.column_stack(list(static.values())).astype(np.float32),
        "static_names": list(static),
        "subject_id": listed["subject_id"].to_list(),
        "split": listed["split"].to_list(),
    }
    if "number" in rows:
        contents |= {"number": rows["number"].to_numpy(writable=True), "label": _ranks(rows)}
    for name, kind in _BY_ROW.items():
        contents.setdefault(name, rows[name].to_numpy().astype(kind))
    if "weight" in rows and (rows["weight"] != 1).any():
        contents["weight"] = rows["weight"].to_numpy().astype("f8")
    if not rows["stay_id"].has_nulls():
        contents["stay_id"] = rows["stay_id"].to_numpy().astype("i8")
    return {name: _as_tensor(value) for name, value in contents.items()}


def _ranks(rows: pl.DataFrame) -> np.ndarray:
    """Of each number among those that models are fitted to, strictly between 0 and 1."""
    fitted, number = rows.filter(pl.col("fold") >= 0)["number"].sort(), rows["number"]
    places = sum(fitted.to_numpy().searchsorted(number, side) for side in ("left", "right"))
    return np.float32((places + 1) / (2 * len(fitted) + 2)).clip(1e-6, 1 - 1e-6)


def save_tensors(path: Path, tensors: Tensors) -> None:
    # Through a Python file, a full disk raises OSError.
    with path.open("wb") as file:
        torch.save(tensors, file)


def _as_tensor(value: Any) -> Any:
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

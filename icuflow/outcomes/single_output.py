"""Scores the examples of a task whose models give one logit for each."""

from collections.abc import Callable

import numpy as np
import polars as pl

from icuflow.models.tensor_file import TensorFile
from icuflow.training.bundle import Bundle


def scored_examples(
    model: Bundle,
    data: TensorFile,
    labels: pl.DataFrame,
    splits: list[str],
    calibrated: Callable[[np.ndarray], np.ndarray],
) -> dict[str, pl.DataFrame]:
    """A validation patient is scored only by the seeds that were not trained on them."""
    labels, logits = labels.with_row_index("row"), np.empty((0, len(model.seeds)))
    if len(rows := data.rows(splits[-1])):
        logits = model.predict(data.at(rows).for_scoring)
    by_seed = pl.Series(calibrated(logits)).arr.to_list()
    unseen = labels[rows].with_columns(
        logit=logits.mean(axis=1), seeds=model.seeds, by_seed=by_seed
    )
    if "validation" not in splits:
        return {"predictions": unseen}
    rows, logits = model.held_out(data)
    held_out = labels[rows].with_columns(logit=logits)
    validation = held_out.filter(data.folds[rows] == 0)
    return {"predictions": pl.concat([validation, unseen], how="diagonal"), "held_out": held_out}

"""A model's numbers, and how an ensemble blends them."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.models.inputs import Inputs
from icuflow.models.tensor_file import TensorFile
from icuflow.outcomes.number.calibrating import Quantiles
from icuflow.outcomes.number.metrics import number_metrics
from icuflow.outcomes.single_output import scored_examples
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.results import beside
from icuflow.training.bundle import Bundle, held_out_figures
from icuflow.training.scoring import Blend, Scorer


def estimates(bundle: Bundle, inputs_for: Callable[[str], Inputs]) -> pl.DataFrame:
    """From any bundle: `prediction`, `low` and `high`."""
    parts = bundle.parts.values()
    logits = [part.predict(inputs_for(part.representation)).mean(axis=1) for part in parts]
    return _estimates(bundle, np.mean(logits, axis=0))


def _estimates(bundle: Bundle, logits: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(Quantiles(**bundle.calibration).estimates(logits), nan_to_null=True)


def _mean_of(members: list[pl.DataFrame]) -> np.ndarray:
    return np.column_stack([member["logit"] for member in members]).mean(axis=1)


class _Numbers(Scorer):
    def outputs(
        self, model: Bundle, data: TensorFile, examples: Path, splits: list[str]
    ) -> dict[str, pl.DataFrame]:
        labels = pl.read_parquet(examples, columns=["hour", "number", "weight"], glob=False)
        quantiles = Quantiles(**model.calibration)
        return scored_examples(
            model,
            data,
            labels.rename({"number": "label"}),
            splits,
            lambda logits: quantiles.estimates(logits)["prediction"],
        )

    def blend(self, bundles: dict[str, Path], scores: dict[str, Path]) -> Blend:
        members = [pl.read_parquet(beside(scores[n], "held_out"), glob=False) for n in bundles]
        given = Quantiles(**Bundle.read(next(iter(bundles.values()))).calibration)
        logits, rows = _mean_of(members), members[0]
        columns = (rows[name].to_numpy() for name in ("label", "weight", "subject_id"))
        number, weight, people = columns
        fitted = Quantiles.fit(logits, number, weight, people, given.coverage, *given.limits)
        figures = held_out_figures(logits, number, rows["subject_id"].n_unique())
        return Blend(dict.fromkeys(bundles, 1 / len(bundles)), asdict(fitted), figures)

    def combine(self, ensemble: Bundle, members: list[pl.DataFrame]) -> pl.DataFrame:
        return members[0].with_columns(logit=_mean_of(members))

    def calibrated(self, bundle: Bundle, outputs: pl.DataFrame) -> pl.DataFrame:
        found = _estimates(bundle, outputs["logit"].to_numpy())
        return outputs.with_columns(*found, median=bundle.calibration["median"])

    def metrics(
        self, bundle: Bundle, predictions: pl.DataFrame, splits: list[str]
    ) -> list[pl.DataFrame]:
        return [labelled(number_metrics(predictions.filter(split=s)), split=s) for s in splits]

    def predict(
        self, bundle: Bundle, tensors: Callable[[str], TensorFile], examples: int
    ) -> pl.DataFrame:
        if not examples:
            return _estimates(bundle, np.empty(0)).with_row_index("row")
        return estimates(bundle, lambda kind: tensors(kind).all.inputs).with_row_index("row")


def meds_labels(examples: Path) -> dict[str, pl.DataFrame]:
    rows, value = pl.read_parquet(examples, glob=False), pl.col("number").cast(pl.Float32)
    return {"outcome": rows.select("subject_id", "predicted_at", float_value=value)}


SCORER: Scorer = _Numbers()

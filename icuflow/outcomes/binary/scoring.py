"""A classifier's risks, and how an ensemble blends them."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from icuflow.models.blending import blend_weights
from icuflow.models.calibration import Calibration
from icuflow.models.inputs import Inputs
from icuflow.models.tensor_file import TensorFile
from icuflow.outcomes.binary.metrics import classification_metrics, gain_of, label_and_weight
from icuflow.outcomes.single_output import scored_examples
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.results import beside
from icuflow.training.bundle import Bundle, held_out_figures
from icuflow.training.scoring import Blend, Scorer

BESIDE_PREDICTIONS = pl.selectors.by_name("hour", "label", "weight", "gain", require_all=False)


def log_odds(bundle: Bundle, inputs_for: Callable[[str], Inputs]) -> np.ndarray:
    """Calibrated, from any bundle. `inputs_for` gives the patients in a representation."""
    if bundle.model == "ensemble":
        members = np.column_stack([log_odds(part, inputs_for) for part in bundle.parts.values()])
        logits = members @ bundle.settings["weights"]
    else:
        logits = bundle.predict(inputs_for(bundle.representation)).mean(axis=1)
    return Calibration(**bundle.calibration).log_odds(logits)


def with_risks(fitted: dict[str, Any], outputs: pl.DataFrame) -> pl.DataFrame:
    """In the place of each `logit`."""
    calibration, logits = Calibration(**fitted), outputs["logit"].to_numpy()
    return outputs.drop("logit").with_columns(
        prediction=calibration.risk(logits),
        log_odds=calibration.log_odds(logits),
        threshold=calibration.threshold,
        is_above_threshold=calibration.risk(logits) >= calibration.threshold,
        uncalibrated=expit(logits),
        temperature_only=expit(logits / calibration.temperature),
    )


class _Risks(Scorer):
    def outputs(
        self, model: Bundle, data: TensorFile, examples: Path, splits: list[str]
    ) -> dict[str, pl.DataFrame]:
        calibration = Calibration(**model.calibration)
        labels = pl.scan_parquet(examples, glob=False).select(BESIDE_PREDICTIONS).collect()
        labels = labels.cast({"label": pl.Int8})
        tables = scored_examples(model, data, labels, splits, calibration.risk)
        if (rows := tables.get("held_out")) is not None:
            calibrated = calibration.log_odds(rows["logit"].to_numpy())
            tables["held_out"] = rows.with_columns(log_odds=calibrated)
        return tables

    def blend(self, bundles: dict[str, Path], scores: dict[str, Path]) -> Blend:
        """A weighted mean of the members' calibrated log-odds, calibrated again."""
        members = [pl.read_parquet(beside(scores[n], "held_out"), glob=False) for n in bundles]
        each, (label, weight) = _side_by_side(members), label_and_weight(members[0])
        weights = blend_weights(each, label, weight)
        calibration = Calibration.fit(each @ weights, label, weight, gain_of(members[0]))
        figures = held_out_figures(
            each @ weights, label, members[0]["subject_id"].n_unique(), weight
        )
        return Blend(
            dict(zip(bundles, weights.tolist(), strict=True)), asdict(calibration), figures
        )

    def combine(self, ensemble: Bundle, members: list[pl.DataFrame]) -> pl.DataFrame:
        return members[0].with_columns(logit=_side_by_side(members) @ ensemble.settings["weights"])

    def calibrated(self, bundle: Bundle, outputs: pl.DataFrame) -> pl.DataFrame:
        return with_risks(bundle.calibration, outputs)

    def metrics(
        self, bundle: Bundle, predictions: pl.DataFrame, splits: list[str]
    ) -> list[pl.DataFrame]:
        return [
            labelled(classification_metrics(predictions.filter(split=s)), split=s) for s in splits
        ]

    def predict(
        self, bundle: Bundle, tensors: Callable[[str], TensorFile], examples: int
    ) -> pl.DataFrame:
        risks = np.empty(0)
        if examples:
            risks = expit(log_odds(bundle, lambda kind: tensors(kind).all.inputs))
        is_above = risks >= bundle.calibration["threshold"]
        return pl.DataFrame({"prediction": risks, "is_above_threshold": is_above}).with_row_index(
            "row"
        )


def _side_by_side(members: list[pl.DataFrame]) -> np.ndarray:
    return np.column_stack([member["log_odds"] for member in members])


def meds_labels(examples: Path) -> dict[str, pl.DataFrame]:
    rows = pl.read_parquet(examples, glob=False)
    return {
        "outcome": rows.select("subject_id", "predicted_at", boolean_value=pl.col("label") == 1)
    }


SCORER: Scorer = _Risks()

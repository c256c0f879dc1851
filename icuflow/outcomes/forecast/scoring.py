"""A forecaster's predictions, and how an ensemble blends them."""

from collections.abc import Callable
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.models.conformal import Interval
from icuflow.models.tensor_file import TensorFile
from icuflow.outcomes.forecast.mc_dropout import mc_dropout_coverage
from icuflow.outcomes.forecast.metrics import forecast_metrics
from icuflow.outcomes.forecast.rows import forecast_rows, with_bounds
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.training.bundle import Bundle, held_out_figures
from icuflow.training.scoring import Blend, Scorer

_MC_WINDOWS = 1000
# A member joins the ensemble if its validation error is within this factor of the best.
_NEARLY_BEST = 1.03


class _Forecasts(Scorer):
    def outputs(
        self, model: Bundle, data: TensorFile, examples: Path, splits: list[str]
    ) -> dict[str, pl.DataFrame]:
        labels = _targets(examples).select(
            "target", "horizon_days", "measured_on", "label", row="example_id"
        )
        rows = forecast_rows(model, data, data.rows(*splits))
        rows = rows.join(labels, on=["row", "target", "horizon_days"], maintain_order="left")
        tables = {"predictions": rows.with_columns(seeds=model.seeds)}
        if coverage := mc_dropout_coverage(model, data.examples(splits[-1]).at_most(_MC_WINDOWS)):
            tables["mc_dropout"] = labelled(pl.DataFrame(coverage), split=splits[-1])
        return tables

    def blend(self, bundles: dict[str, Path], scores: dict[str, Path]) -> Blend:
        calibration = Bundle.read(next(iter(bundles.values()))).calibration
        error = (pl.col("prediction") - pl.col("label")).abs() / pl.col("target_std")
        rows = {
            n: pl.read_parquet(p, glob=False).filter(split="validation") for n, p in scores.items()
        }
        errors = {name: rows[name].select(error).to_numpy().sum() for name in rows}
        members = [name for name in rows if errors[name] <= _NEARLY_BEST * min(errors.values())]
        validation = _mean_of([rows[name] for name in members])
        for entry in calibration["intervals"]:
            part = validation.filter(target=entry["target"], horizon_days=entry["horizon_days"])
            columns = ("prediction", "spread", "label", "subject_id")
            forecast, spread, label, people = (part[column].to_numpy() for column in columns)
            interval = Interval.fit(forecast, spread, label, people, calibration["coverage"])
            entry["interval"] = interval and asdict(interval)
        scaled = validation.select(pl.col("prediction", "label") / pl.col("target_std")).to_numpy()
        figures = held_out_figures(
            scaled[:, :1], scaled[:, 1:], validation["subject_id"].n_unique()
        )
        return Blend(dict.fromkeys(members, 1 / len(members)), calibration, figures)

    def combine(self, ensemble: Bundle, members: list[pl.DataFrame]) -> pl.DataFrame:
        return _mean_of(members)

    def calibrated(self, bundle: Bundle, outputs: pl.DataFrame) -> pl.DataFrame:
        return with_bounds(bundle, outputs)

    def metrics(
        self, bundle: Bundle, predictions: pl.DataFrame, splits: list[str]
    ) -> list[pl.DataFrame]:
        fitted, metrics = bundle.calibration, []
        trained = {(entry["target"], entry["horizon_days"]) for entry in fitted["intervals"]}
        for target, days, split in product(fitted["targets"], fitted["horizon_days"], splits):
            place = {"split": split, "target": target, "horizon_days": days}
            lacking = "this split" if (target, days) in trained else "training"
            found = forecast_metrics(
                predictions.filter(**place), f"{lacking} has no such measurement"
            )
            metrics.append(labelled(found, **place))
        return metrics

    def predict(
        self, bundle: Bundle, tensors: Callable[[str], TensorFile], examples: int
    ) -> pl.DataFrame:
        rows = with_bounds(bundle, forecast_rows(bundle, tensors("daily"), np.arange(examples)))
        return rows["row", "target", "horizon_days", "last_value", "prediction", "low", "high"]


def _targets(examples: Path) -> pl.DataFrame:
    return pl.read_parquet(examples.with_stem("targets"), glob=False)


def _mean_of(members: list[pl.DataFrame]) -> pl.DataFrame:
    mean = np.mean([member["prediction"].to_numpy() for member in members], axis=0)
    return members[0].with_columns(prediction=mean)


def meds_labels(examples: Path) -> dict[str, pl.DataFrame]:
    rows = (
        pl.read_parquet(examples, glob=False).drop("label").join(_targets(examples), "example_id")
    )
    value = pl.col("label").cast(pl.Float32)
    return {
        f"{target}_in_{days}_days": part.select("subject_id", "predicted_at", float_value=value)
        for (target, days), part in rows.group_by("target", "horizon_days")
    }


SCORER: Scorer = _Forecasts()

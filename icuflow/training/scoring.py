"""Scores a source with a bundle. An ensemble works from its members' scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.results import HEADLINES, beside
from icuflow.store.step import Build, Summary
from icuflow.training.bundle import Bundle, write_ensemble


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]
    """By member. A model that is not named is left out."""
    calibration: dict[str, Any]


class Scorer(ABC):
    """An outcome's part in scoring. Its tables name an example by its `row` in the tensors."""

    @abstractmethod
    def outputs(
        self, model: Bundle, data: TensorFile, examples: Path, splits: list[str]
    ) -> dict[str, pl.DataFrame]:
        """A single model's `predictions` with their labels, and any further tables by name."""

    @abstractmethod
    def blend(self, bundles: dict[str, Path], scores: dict[str, Path]) -> Blend:
        """From the members' scores of the training source."""

    @abstractmethod
    def combine(self, ensemble: Bundle, members: list[pl.DataFrame]) -> pl.DataFrame:
        """As `outputs` would give them."""

    @abstractmethod
    def calibrated(self, bundle: Bundle, outputs: pl.DataFrame) -> pl.DataFrame: ...

    @abstractmethod
    def metrics(
        self, bundle: Bundle, predictions: pl.DataFrame, splits: list[str]
    ) -> list[pl.DataFrame]: ...

    @abstractmethod
    def predict(
        self, bundle: Bundle, tensors: Callable[[str], TensorFile], examples: int
    ) -> pl.DataFrame:
        """For all examples, with no labels. `tensors` opens a representation."""


def score_model(
    build: Build,
    scorer: Scorer,
    bundle: Path,
    tensors: Path,
    examples: Path,
    id_columns: list[str],
    name: str,
    source: str,
    splits: list[str],
) -> Summary:
    model = Bundle.read(bundle, build.device)
    data = TensorFile(tensors, model.representation)
    keys = pl.read_parquet(examples, columns=["example_id", *id_columns], glob=False)
    keys = keys.select(pl.Series("split", data.contents["split"], pl.String), pl.all())
    tables = {
        table: keys[rows["row"]].hstack(rows.drop("row")) if "row" in rows else rows
        for table, rows in scorer.outputs(model, data, examples, splits).items()
    }
    outputs = tables.pop("predictions")
    for table, rows in tables.items():
        labelled(rows, model=name, source=source).write_parquet(beside(build.out, table))
    return _publish(build, scorer, model, outputs, name, source, splits)


def fit_ensemble(
    build: Build, scorer: Scorer, bundles: dict[str, Path], scores: dict[str, Path]
) -> Summary:
    blend = scorer.blend(bundles, scores)
    members = {name: bundles[name] for name in blend.weights}
    write_ensemble(build.out, members, blend.calibration, list(blend.weights.values()))
    return Summary({f"weight of {name}": weight for name, weight in blend.weights.items()})


def score_ensemble(
    build: Build,
    scorer: Scorer,
    bundle: Path,
    scores: dict[str, Path],
    source: str,
    splits: list[str],
) -> Summary:
    ensemble = Bundle.read(bundle)
    members = [pl.read_parquet(scores[name], glob=False) for name in ensemble.members]
    outputs = scorer.combine(ensemble, members).drop("model", "source")
    no_seeds = (pl.lit(None, outputs.schema[name]).alias(name) for name in ("seeds", "by_seed"))
    return _publish(
        build, scorer, ensemble, outputs.with_columns(no_seeds), "ensemble", source, splits
    )


def _publish(
    build: Build,
    scorer: Scorer,
    bundle: Bundle,
    outputs: pl.DataFrame,
    name: str,
    source: str,
    splits: list[str],
) -> Summary:
    predictions = scorer.calibrated(bundle, outputs)
    labelled(predictions, model=name, source=source).write_parquet(build.out)
    found = pl.concat(scorer.metrics(bundle, predictions, splits))
    metrics = labelled(found, model=name, source=source)
    metrics.write_parquet(beside(build.out, "metrics"))
    keys = found.columns[: found.get_column_index("metric") + 1]
    headlines = metrics.filter(pl.col("metric").is_in(HEADLINES))
    facts = headlines.drop_nulls("value").select(pl.concat_str(keys, separator=" "), "value")
    return Summary(dict(facts.rows()), {"metrics": headlines.to_dicts()})

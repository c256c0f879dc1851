"""Scores a source with a bundle. An ensemble works from its members' scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.results import beside, headlines
from icuflow.store.step import Build, Summary
from icuflow.training.bundle import Bundle
from icuflow.training.bundle_files import Files, write_files


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]
    """By member. A model that is not named is left out."""
    calibration: dict[str, Any]
    figures: dict[str, float]
    """On held-out patients, for the model card."""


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
    keys = keys.select(pl.Series("split", list(data.contents["split"]), pl.String), pl.all())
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
    members = {name: Bundle.read(bundles[name]) for name in blend.weights}
    files: Files = {}
    for name, member in members.items():
        write_files(build.out / name, member.files)  # so that each is a bundle by itself
        files |= {f"{name}/{file}": content for file, content in member.files.items()}
    settings = {"weights": list(blend.weights.values())}
    ensemble = Bundle(
        build.out,
        files,
        member.family,
        "ensemble",
        settings,
        [*members],
        calibration=blend.calibration,
    )
    titles = ", ".join(member.entry.title for member in members.values())
    ensemble.write(f"an ensemble of {titles}", blend.figures)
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
    rows = headlines(metrics)
    facts = {
        " ".join(str(x[key]) for key in keys): x["value"] for x in rows if x["value"] is not None
    }
    return Summary(facts, {"metrics": rows})

"""MICE: fitted by miceforest, and replayed here from its LightGBM models alone.

The library's own way to impute new rows returns random draws unless told otherwise, depends on
the batch, and needs a pickle that holds every training row. The replay has none of these faults.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import polars as pl

from icuflow.pipeline.splits.partition import training_examples
from icuflow.store.step import Build, Summary

Sampler = Callable[[pl.DataFrame, Path, Path, list[str]], tuple[np.ndarray, int]]

MOST_ROWS = 20_000
"""About how many rows to fit on."""
_ROUNDS = 2
_PREDICTORS = 8
_FEWEST_VALUES = 100
_FEWEST_FOR_THREADS = 1000
_LIGHTGBM = {
    "boosting": "gbdt",
    "num_iterations": 12,
    "learning_rate": 0.25,
    "num_leaves": 12,
    "min_data_in_leaf": 40,
    "bagging_fraction": 1.0,
    "feature_fraction_bynode": 1.0,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    # On tables this small, one thread is the fastest.
    "num_threads": 1,
}


@dataclass(frozen=True)
class Imputer:
    """For z-scores, in which a column that is too sparse to model gets its mean of 0."""

    predictors: dict[int, list[int]]
    rounds: list[dict[int, lightgbm.Booster]]

    @classmethod
    def fit(cls, rows: np.ndarray, targets: Iterable[int]) -> Imputer:
        import miceforest
        import pandas as pd

        table = pd.DataFrame(rows.astype(np.float64))
        table = table.loc[:, (table.count() >= _FEWEST_VALUES) & (table.nunique() > 1)]
        correlation = table.corr(min_periods=_FEWEST_VALUES // 2).abs().fillna(0)
        present = table.notna()
        predictors = {}
        for target in table.columns.intersection(list(targets)):
            # A close correlate is of no use if it goes missing together with the target.
            when_needed = present[~present[target]]
            availability = (when_needed.sum() + present.mean()) / (len(when_needed) + 1)
            usefulness = (correlation[target] * availability).drop(target)
            if chosen := sorted(usefulness.nlargest(_PREDICTORS).index):
                predictors[int(target)] = [int(column) for column in chosen]
        if not predictors:
            return cls({}, [])
        # With no gap in a column that it models, miceforest calls what LightGBM 4.7 has changed.
        for row, target in enumerate(t for t in predictors if present[t].all()):
            table.loc[row % len(table), target] = np.nan
        kernel = miceforest.ImputationKernel(
            table.rename(columns=str),
            # Listed in full, or a column that is complete in training would get no model.
            variable_schema={str(t): [str(p) for p in ps] for t, ps in predictors.items()},
            mean_match_candidates=0,  # matching would copy real patients' values
            initialize_empty=True,
            random_state=0,
        )
        kernel.mice(_ROUNDS, **_LIGHTGBM)
        rounds = [
            {target: kernel.get_model(str(target), 0, number) for target in predictors}
            for number in range(1, _ROUNDS + 1)
        ]
        return cls(predictors, rounds)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        """Each round predicts every gap from the round before. Rows do not affect each other."""
        gaps = {target: np.flatnonzero(np.isnan(rows[:, target])) for target in self.predictors}
        filled = rows
        for models in self.rounds:
            previous, filled = filled, filled.copy()
            for target, model in models.items():
                if gaps[target].size:
                    inputs = previous[gaps[target][:, None], self.predictors[target]]
                    filled[gaps[target], target] = _predict(model, inputs)
        return np.nan_to_num(filled)

    def save(self, path: Path) -> None:
        rounds = [{t: m.model_to_string() for t, m in models.items()} for models in self.rounds]
        path.write_text(json.dumps({"predictors": self.predictors, "rounds": rounds}))

    @classmethod
    def load(cls, path: Path) -> Imputer:
        return cls.of(json.loads(path.read_bytes()))

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Imputer:
        rounds = [
            {int(target): lightgbm.Booster(model_str=text) for target, text in models.items()}
            for models in saved["rounds"]
        ]
        return cls({int(target): p for target, p in saved["predictors"].items()}, rounds)


def fit_imputer(
    build: Build,
    partition: Path,
    values: Path,
    scaling: Path,
    sample: Sampler,
    zero_filled: list[str],
) -> Summary:
    """`sample` draws about MOST_ROWS scaled rows of the training examples, and says how many of
    their columns are variables. Any after those only help to predict."""
    rows, variables = sample(training_examples(partition), values, scaling, zero_filled)
    imputer = Imputer.fit(rows, targets=range(variables))
    imputer.save(build.out)
    return Summary({"variables modelled": len(imputer.predictors)})


def _predict(model: lightgbm.Booster, inputs: np.ndarray) -> np.ndarray:
    """Carried values repeat from hour to hour, so a run of equal rows is predicted once."""
    bits = inputs.view(f"i{inputs.itemsize}")  # as bits, NaN equals NaN
    starts_run = np.r_[True, (bits[1:] != bits[:-1]).any(axis=1)]
    threads = 1 if len(inputs) < _FEWEST_FOR_THREADS else 0  # 0 is all that may be used
    predicted = model.predict(inputs[starts_run], num_threads=threads)
    return np.asarray(predicted)[np.cumsum(starts_run) - 1]

"""Searches a model's settings with Optuna, on the validation patients.

Trials are drawn by a seeded sampler in waves of a fixed size, and each fit is kept. So a search
that is stopped, or given a larger budget, replays in moments to where it was, and goes on.
"""

import copy
import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from icuflow.errors import UserError
from icuflow.models.catalog import Family
from icuflow.models.contract import Curve, Model
from icuflow.models.jobs import Job
from icuflow.store.step import Build, Summary
from icuflow.training.bundle import parse_settings
from icuflow.training.fit_runner import FitRunner
from icuflow.training.fitting import Calibrator, open_for_fitting

_WAVE = 4
_EPOCHS_BEFORE_PRUNING = 3
# A sampler that keeps drawing known or invalid settings has exhausted the space.
_MOST_REPEATS = 200

Space = dict[str, list[Any] | dict[str, Any]]


def checked_space(
    kind: type[Model], settings: dict[str, Any], space: Space | None, location: tuple[str, ...]
) -> Space:
    """With none given, the paper's grid. Each setting needs a valid value in it."""
    space = space or dict(kind.grid)
    if not space:
        raise UserError(
            f"{'.'.join(location)}: no paper has a grid for this model. Give a `space`."
        )
    ends = {n: v if isinstance(v, list) else [v["low"], v["high"]] for n, v in space.items()}
    for name, values in ends.items():
        mistakes = []
        for value in values:
            try:
                parse_settings(kind, settings | {name: value}, (*location, "space"))
            except UserError as error:
                mistakes.append(error)
        if len(mistakes) == len(values):
            raise mistakes[0]
    return space


def _score(row: dict[str, float]) -> float:
    return row.get("validation_auroc", -row["validation_loss"])


@dataclass
class _Pruner:
    """Travels with a fit, and asks its own copy of the study as it stood before the wave."""

    trial: optuna.Trial
    reported: int = 0

    def __call__(self, curve: Curve) -> bool:
        for epoch, row in enumerate(curve[self.reported :], start=self.reported + 1):
            self.trial.report(_score(row), epoch)
        self.reported = len(curve)
        return self.trial.should_prune()


def search_settings(
    build: Build,
    tensors: Path,
    family: Family,
    calibrator: Calibrator,
    model: str,
    settings: dict[str, Any],
    space: Space | None,
    trials: int,
    minutes: float | None,
) -> Summary:
    """The budget in minutes adds up the fits' own times, and is looked at between waves."""
    runner = open_for_fitting(build, tensors, family, model, calibrator)
    kind = runner.model.load()
    space = checked_space(kind, settings, space, ("search",))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=2 * _WAVE),
        pruner=optuna.pruners.MedianPruner(_WAVE, _EPOCHS_BEFORE_PRUNING),
    )
    rows: list[dict[str, Any]] = []
    drawn: list[dict[str, Any]] = []
    seconds = 0.0
    while len(rows) < trials and seconds < 60 * (minutes or math.inf):
        wave = _draw(study, runner, settings, space, drawn)[: trials - len(rows)]
        if not wave:
            break
        runner.run([job for _, job in wave], "searching", len(rows), trials)
        for trial, job in wave:
            record = job.record
            for epoch, row in enumerate(record["curve"], start=1):
                trial.report(_score(row), epoch)
            is_pruned, score = record["was_cut_short"], _score(record["validation"])
            study.tell(trial, *((None, TrialState.PRUNED) if is_pruned else (score,)))
            rows.append({**trial.params, "score": score, "pruned": is_pruned})
            seconds += record["seconds"]
    if not rows:
        raise UserError("search: no combination in `space` is valid for this model.")
    best = max(rows, key=lambda row: row["score"])
    found = {"best": {name: best[name] for name in space}, "trials": rows}
    build.out.write_text(json.dumps(found, indent=1))
    facts = {"trials": len(rows), "pruned": sum(row["pruned"] for row in rows)}
    return Summary({**facts, "best": json.dumps(found["best"])}, {"trials by score": rows})


def _draw(
    study: optuna.Study,
    runner: FitRunner,
    settings: dict[str, Any],
    space: Space,
    drawn: list[dict[str, Any]],
) -> list[tuple[optuna.Trial, Job]]:
    """A wave of new and valid settings, which are added to `drawn`."""
    kind, wave = runner.model.load(), []
    informed = study.sampler
    for attempt in range(_MOST_REPEATS):
        if attempt == 3 * _WAVE:  # in a small grid, TPE keeps returning to its favourites
            study.sampler = optuna.samplers.RandomSampler(seed=len(drawn))
        trial = study.ask()
        values = {name: _suggest(trial, name, given) for name, given in space.items()}
        try:
            candidate = None if values in drawn else parse_settings(kind, settings | values)
        except UserError:  # such as a width that the heads do not divide
            candidate = None
        if candidate is None:
            study.tell(trial, state=TrialState.FAIL)
            continue
        drawn.append(values)
        train = runner.data.examples("train")
        candidate, _ = kind.design(candidate, train, runner.try_out)
        job, pruner = runner.job(candidate, seed=0), _Pruner(copy.deepcopy(trial))
        # A design may have tried these very settings, but that fit has no validation scores.
        weights = job.weights.with_stem(f"{job.weights.stem}-trial")
        wave.append((trial, replace(job, weights=weights, is_hopeless=pruner)))
        if len(wave) == _WAVE:
            break
    study.sampler = informed
    return wave


def _suggest(trial: optuna.Trial, name: str, given: list[Any] | dict[str, Any]) -> Any:
    if isinstance(given, list):
        return trial.suggest_categorical(name, given)
    are_whole = isinstance(given["low"], int) and isinstance(given["high"], int)
    return trial.suggest_int(name, **given) if are_whole else trial.suggest_float(name, **given)

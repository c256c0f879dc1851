"""One fit as a value that any process can run. It leaves its result in files, and is done once."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from icuflow.errors import UserError
from icuflow.files import read_json, replacing, write_json
from icuflow.models.catalog import Entry
from icuflow.models.contract import Curve, Fit
from icuflow.models.devices import chosen_device
from icuflow.models.tensor_file import TensorFile
from icuflow.models.validation_metrics import scores_of

_VALIDATION_MEGABYTES = 120


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Sharp attention makes such tiny numbers, and a CPU is slow at them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@dataclass(frozen=True)
class Job:
    model: Entry
    settings: dict[str, Any]
    tensors: Path
    seed: int
    fold: int
    """The fold that is held out."""
    weights: Path
    threads: int
    device: str = "cpu"
    """The study's setting, which the machine that runs the fit applies."""
    is_hopeless: Callable[[Curve], bool] | None = None
    """Given for a trial of a search."""

    @property
    def is_done(self) -> bool:
        return self.weights.exists()

    @property
    def record(self) -> dict[str, Any]:
        """Of a job that is done: its `curve`, `findings`, `device` and `seconds`, and for a trial
        its `validation` scores and whether it `was_cut_short`."""
        return dict(read_json(self.weights.with_suffix(".json")))

    def share_done(self) -> float:
        if self.is_done:
            return 1.0
        try:
            return float(self.weights.with_suffix(".progress").read_text())
        except (FileNotFoundError, ValueError):  # not begun, or being written
            return 0.0

    def run(self) -> None:
        if not self.tensors.exists():
            raise UserError(f"A worker cannot see {self.tensors}. All nodes need the workspace.")
        started, kind = time.monotonic(), self.model.load()
        train, validation = TensorFile(self.tensors, kind.representation).holding_out(self.fold)
        if not kind.takes_ranks:
            train, validation = train.as_yes_or_no(), validation.as_yes_or_no()
        if kind.sample_megabytes:
            train = train.within(kind.sample_megabytes, self.seed, keeps_cases=True)
        train = train if kind.takes_weights else train.unweighted(self.seed)
        validation = validation.unweighted(self.seed).within(_VALIDATION_MEGABYTES, self.seed)
        checkpoint, progress = map(self.weights.with_suffix, (".checkpoint", ".progress"))
        verdicts = [False]

        def is_hopeless(curve: Curve) -> bool:
            verdicts.append(bool(self.is_hopeless and self.is_hopeless(curve)))
            return verdicts[-1]

        def report(share: float) -> None:
            progress.write_text(str(share))

        fit = Fit(self.seed, checkpoint, report, is_hopeless, chosen_device(self.device))
        with threadpool_limits(self.threads), _without_denormals():
            torch.manual_seed(self.seed)
            model = kind(kind.Settings(**self.settings), train.first())
            curve = model.fit(train, validation, fit)
            record = {
                "curve": curve,
                "findings": model.findings(validation),
                "device": str(getattr(model, "device", "cpu")),
                "seconds": time.monotonic() - started,
            }
            if self.is_hopeless:
                scores = scores_of(model.predict(validation.inputs), validation.label)
                record |= {"validation": scores, "was_cut_short": verdicts[-1]}
        write_json(self.weights.with_suffix(".json"), record)
        # The weights come last, since their presence says that the fit is finished.
        with replacing(self.weights) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **model.state())
        checkpoint.unlink(missing_ok=True)
        progress.unlink(missing_ok=True)

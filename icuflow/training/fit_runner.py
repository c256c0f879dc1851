"""Decides where fits run: in this process, in local workers, or on a Ray cluster."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from icuflow.errors import UserError
from icuflow.files import digest_of
from icuflow.models import workers
from icuflow.models.catalog import Entry
from icuflow.models.contract import Curve
from icuflow.models.devices import chosen_device
from icuflow.models.jobs import Job
from icuflow.models.tensor_file import TensorFile
from icuflow.store.step import Build

# With fewer examples, a fit is over before a worker has imported torch.
_FEWEST_FOR_WORKERS = 1000


@dataclass(frozen=True)
class FitRunner:
    """For fits of one model on one file, which are kept in the step's resume folder."""

    build: Build
    model: Entry
    tensors: Path
    data: TensorFile

    def job(self, settings: Any, seed: int, fold: int = 0) -> Job:
        if "number" in self.data.contents and getattr(settings, "imbalance", "none") != "none":
            raise UserError(
                f'{self.model.name}: the label is a number, so imbalance must be "none".'
            )
        self.build.resume.mkdir(parents=True, exist_ok=True)
        weights = self.build.resume / f"{digest_of([asdict(settings), fold])[:16]}-seed-{seed}.npz"
        model = self.model.load()(settings, self.data.all.first())
        threads = workers.threads_of_a_fit(self.build.threads, model)
        device = self.build.device if model.can_use_gpu else "cpu"
        return Job(self.model, asdict(settings), self.tensors, seed, fold, weights, threads, device)

    def try_out(self, settings: Any) -> Curve:
        """With a seed of its own, so that a design does not depend on the study's seeds."""
        job = self.job(settings, seed=0)
        self.run([job], "choosing the design")
        return list(job.record["curve"])

    def run(self, jobs: list[Job], title: str, done: float = 0, total: float = 0) -> int:
        """Returns how many were still to do. `done` and `total` place them in a longer task."""
        due = [job for job in jobs if not job.is_done]

        def progress() -> None:
            shares = done + sum(job.share_done() for job in jobs)
            self.build.progress(title, shares / (total or len(jobs)))

        if due and self.build.cluster:
            from icuflow.models.cluster import run_on_ray

            run_on_ray(due, progress, **self.build.cluster)
        elif due and chosen_device(due[0].device).type == "cuda":
            workers.run_on_gpus(due, progress)
        elif due and (self.data.folds >= 0).sum() >= _FEWEST_FOR_WORKERS:
            workers.run_in_processes(due, self.build.threads, progress)
        else:
            workers.run_here(due, progress)
        return len(due)

"""Runs fits as Ray tasks. Every node must see the workspace at the same path."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import Future

from icuflow.errors import StepFailed, UserError
from icuflow.models.jobs import Job
from icuflow.models.workers import wait_for


def run_on_ray(
    jobs: list[Job], progress: Callable[[], None], address: str, gpus_per_fit: float | None
) -> None:
    """Ray starts a lost task again elsewhere, where it goes on from its last checkpoint."""
    try:
        import ray
    except ModuleNotFoundError:
        raise UserError("cluster: needs Ray. Install icuflow with its extra `ray`.") from None

    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        # What a worker prints may quote a row, so it stays in Ray's own logs.
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except ConnectionError:
        raise UserError(
            f"cluster.address: no Ray cluster answers at {address}, or it wants its token."
        ) from None
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        most_cores, most_gpus = (
            max(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU")
        )
        gpus = min(most_gpus, 1) if gpus_per_fit is None else gpus_per_fit
        gpus *= jobs[0].device != "cpu"
        if gpus > most_gpus or not most_cores:
            raise UserError(
                "cluster: no node has a core and gpus_per_fit GPUs, so no fit could run."
            )
        task = ray.remote(Job.run)
        references = [
            task.options(num_cpus=min(job.threads, most_cores), num_gpus=gpus).remote(job)
            for job in jobs
        ]
        futures: list[Future[None]] = [reference.future() for reference in references]
        wait_for(futures, progress)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise StepFailed(
            f"The cluster lost a fit ({type(error).__name__}). Run again: finished fits are kept."
        ) from None
    finally:
        ray.shutdown()  # which also ends the tasks that are still running

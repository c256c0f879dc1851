"""A workspace's Dagster home, and which outputs Dagster's history has been told about.

This module does not import Dagster, so that a run with nothing to do ends without loading it.
"""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from icuflow.errors import UserError
from icuflow.files import digest_of, replacing
from icuflow.store.step import Step
from icuflow.store.workspace import Workspace

JOB = "update"


class Home:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.folder = workspace.internal / "dagster"
        self.config = self.folder / "dagster.yaml"
        self.holders = self.folder / "holders"
        """A file for each run that took the lock. It stays empty if the run was killed."""

    def install(self) -> None:
        self.workspace.create()
        with replacing(self.config) as partial:
            partial.write_bytes(Path(__file__).with_name("dagster.yaml").read_bytes())

    def creating(self) -> FileLock:
        return FileLock(self.folder / "creating.lock")

    def serving(self) -> AbstractContextManager[object]:
        """Two daemons on one history would each fire the schedule."""
        try:
            return FileLock(self.folder / "serving.lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"`icuflow ui` is already serving {self.workspace.root}.") from None

    def _receipt(self, step: Step) -> tuple[Path, str]:
        steps = [node for node in (step, *step.parents) if isinstance(node, Step)]
        content = digest_of([(m.version, m.lineage) for m in map(self.workspace.manifest, steps)])
        return self.folder / "receipts" / f"{step.name}.txt", content

    def note_reported(self, step: Step) -> None:
        path, content = self._receipt(step)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)

    def has_reported(self, step: Step) -> bool:
        """Of a step that is up to date. A kill can fall between publishing and reporting."""
        path, content = self._receipt(step)
        return path.exists() and path.read_text() == content

"""A workspace on disk, and whether each of its outputs is up to date."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from icuflow import files
from icuflow.errors import UserError
from icuflow.store.code import remembering_digests
from icuflow.store.manifest import Manifest, Recipe, read_manifest
from icuflow.store.step import RawTable, Step, raw_tables, with_ancestors

FORMAT = 1
# A write this soon after the last may get the same timestamp on a coarse file system.
_TIMESTAMP_RESOLUTION_SECONDS = 2


@dataclass(frozen=True)
class Status:
    state: Literal["up to date", "will run", "may run"]
    """A step may run when one above it runs: only if that one's content changes."""
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What the checks found, if the step is up to date."""

    @property
    def is_current(self) -> bool:
        return self.state == "up to date"


class Workspace:
    """Remembers the steps that it found up to date, so make a new one for each run."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.internal = root / ".icuflow"
        self.temporary = self.internal / "temporary"
        self._current: dict[Step, Manifest] = {}
        self._marker = root / "workspace.json"
        try:
            self.about = dict(files.read_json(self._marker))
            if self.about["format"] > FORMAT:
                raise UserError(f"{root} was made by a later icuflow. Upgrade to open it.")
        except FileNotFoundError, NotADirectoryError:
            self.about = {}
        except ValueError, TypeError, KeyError:
            advice = "Delete that file" if self.internal.is_dir() else "Name another workspace"
            raise UserError(f"{self._marker} is damaged, or not icuflow's. {advice}.") from None

    def create(self, **about: str) -> None:
        """`workspace.json` keeps `about`."""
        if not self.about:
            self._make_private()
        if self.about != (about_now := self.about | {"format": FORMAT, **about}):
            files.write_json(self._marker, about_now)
            self.about = about_now

    def _make_private(self) -> None:
        # We change the folder's permissions and hide it from git, so it must be ours alone.
        names = {path.name for path in self.root.glob("*")} - {".DS_Store"}
        if names and self.internal.name not in names:
            raise UserError(f"workspace: {self.root} holds other files. Name a new folder.")
        self.internal.mkdir(parents=True, exist_ok=True)
        self.root.chmod(0o700)
        (self.root / ".gitignore").write_text("*\n")

    @contextmanager
    def locked(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """One run at a time. The system releases the lock of a killed process."""
        lock = FileLock(self.internal / "lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            lock.acquire()
        try:
            shutil.rmtree(self.temporary, ignore_errors=True)  # what a killed run left
            yield
        finally:
            lock.release()

    def unless_busy(self, work: Callable[[], None]) -> bool:
        """Does the work under the lock if that is free, and says whether it was."""
        with suppress(Timeout), FileLock(self.internal / "lock", blocking=False):
            work()
            return True
        return False

    def is_busy(self) -> bool:
        return not self.unless_busy(lambda: None)

    def raw_version(self, table: RawTable) -> str:
        """The SHA-256 of the table's file. It is read again only after a write to it."""
        paths = table.locate()
        stamp = files.stamp(paths)
        note = self.internal / "digests" / f"{table.name}.json"
        with suppress(FileNotFoundError, KeyError):
            return str(files.read_json(note)[stamp])
        age = time.time() - max((path.stat().st_ctime for path in paths), default=0)
        digests = [(f"{path.parent.name}/{path.name}", files.sha256(path)) for path in paths]
        version = digests[0][1] if len(paths) == 1 else files.digest_of(digests)
        if age > _TIMESTAMP_RESOLUTION_SECONDS and self._marker.exists():
            files.write_json(note, {stamp: version})
        return version

    def manifest(self, step: Step) -> Manifest:
        """Of a step known to be up to date."""
        return self._current[step]

    def record(self, step: Step, manifest: Manifest) -> None:
        manifest.write(self.root / step.output)
        self._current[step] = manifest

    def stored_manifest(self, step: Step) -> Manifest | None:
        try:
            return read_manifest(self.root / step.output)
        except FileNotFoundError, ValueError:
            return None

    def recipe(self, step: Step) -> Recipe:
        """Of a step whose parents are known to be up to date."""
        return Recipe.of(step, {parent.name: self._version(parent) for parent in step.parents})

    def _version(self, node: Step | RawTable) -> str:
        return self.raw_version(node) if isinstance(node, RawTable) else self.manifest(node).version

    def survey(self, steps: list[Step]) -> dict[Step, Status]:
        """The status of each step. Give them parents first, with all their ancestors."""
        with remembering_digests(self.internal / "code.json"):
            return {step: self._status(step) for step in steps}

    def prepare(self, steps: list[Step]) -> dict[Step, Status]:
        """A survey that raises for a missing file or a bad setting now, before any work."""
        for table in raw_tables(steps):
            table.locate()
        statuses = self.survey(steps)
        for step, status in statuses.items():
            if step.validate and status.state == "will run":
                step.validate()
        return statuses

    def require_current(self, steps: list[Step], advice: str) -> None:
        statuses = self.survey(with_ancestors(steps))
        for step in steps:
            if not statuses[step].is_current:
                raise UserError(f"{step.output} is out of date. Run: {advice}")

    def path(self, step: Step) -> Path:
        return self.root / step.output

    def resume(self, step: Step) -> Path:
        return self.internal / "resume" / step.name

    def forced(self, step: Step) -> Path:
        """While this file exists, the step is out of date."""
        return self.internal / "forced" / f"{step.name}.txt"

    def force(self, step: Step) -> None:
        """Call it while holding the lock, before any survey."""
        shutil.rmtree(self.resume(step), ignore_errors=True)
        self.forced(step).parent.mkdir(parents=True, exist_ok=True)
        self.forced(step).touch()

    def _status(self, step: Step) -> Status:
        if step in self._current:
            return Status("up to date", notes=tuple(self._current[step].summary.notes))
        stored = self.stored_manifest(step)
        if stored is None:
            return Status("will run", ("not built yet",))
        awaited = [p for p in step.parents if isinstance(p, Step) and p not in self._current]
        versions = {
            p.name: stored.recipe.inputs.get(p.name, "") if p in awaited else self._version(p)
            for p in step.parents
        }
        reasons = Recipe.of(step, versions).changes_since(stored.recipe) + self._damage(stored)
        if reasons := reasons + ["forced"] * self.forced(step).exists():
            return Status("will run", tuple(reasons))
        if awaited:
            return Status("may run", (f"after {', '.join(p.name for p in awaited)}",))
        self._current[step] = stored
        return self._status(step)

    def _damage(self, manifest: Manifest) -> list[str]:
        found = []
        for name, known in manifest.files.items():
            path = self.root / name
            if not path.exists():
                found.append(f"output missing: {path.name}")
            elif path.stat().st_size != known["bytes"] or (
                path.stat().st_mtime_ns != known["modified_ns"]
                and files.sha256(path) != known["sha256"]
            ):
                found.append(f"output altered: {path.name}")
        return found

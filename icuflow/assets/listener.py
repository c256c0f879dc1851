"""What a run tells whoever started it."""

from icuflow.store.manifest import Manifest
from icuflow.store.step import Step


class Listener:
    """Ignores everything. The terminal has one that shows it."""

    def waiting(self) -> None:
        """Another run holds the workspace."""

    def started(self, step: Step) -> None: ...

    def progress(self, step: Step, text: str, share: float) -> None: ...

    def finished(self, step: Step, manifest: Manifest, was_built: bool) -> None: ...

    def failed(self, step: Step, error: Exception) -> None: ...

"""Progress, results and status as a terminal shows them."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from operator import itemgetter
from pathlib import Path
from time import monotonic
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from icuflow import api
from icuflow.assets.estimate import Estimate
from icuflow.errors import StepFailed, UserError
from icuflow.outcomes.outcome import Outcome
from icuflow.store.manifest import Manifest
from icuflow.store.step import Step
from icuflow.store.workspace import Status, Workspace
from icuflow.workflow.plan import Plan


def plain_console() -> Console:
    width = None if sys.stdout.isatty() else 120  # a log is not cut to 80 columns
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)


@contextmanager
def showing_progress() -> Iterator[Callable[[str, float], None]]:
    estimate = Estimate()
    with plain_console().status("starting") as status:
        yield lambda what, share: status.update(Text(estimate.describe(what, share, monotonic())))


class _Display(api.Recorder):
    def __init__(self, bars: Progress) -> None:
        super().__init__()
        self.bars = bars
        self.bar = bars.add_task("checking the files", total=None)

    def waiting(self) -> None:
        self.bars.console.print("Waiting for another run on this workspace to end.")

    def started(self, step: Step) -> None:
        self.bars.remove_task(self.bar)
        self.bar = self.bars.add_task(step.name, total=None)

    def progress(self, step: Step, text: str, share: float) -> None:
        self.bars.update(self.bar, description=f"{step.name}: {text}", completed=share, total=1)

    def finished(self, step: Step, manifest: Manifest, was_built: bool) -> None:
        super().finished(step, manifest, was_built)
        if was_built:
            self.bars.console.print(f"built   {step.name} ({manifest.seconds:.1f} s)")

    def failed(self, step: Step, error: Exception) -> None:
        super().failed(step, error)
        self.bars.console.print(f"failed  {step.name}", style="red")


def run_in_terminal(
    study: Path, task: str | None, until: str | None, force: Iterable[str] = ()
) -> None:
    plan, console = Plan.load(study), plain_console()
    steps = plan.select(task, until)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    bars = Progress(*columns, console=console, transient=True)
    display = _Display(bars)
    try:
        with bars if console.is_terminal else nullcontext():
            result = api.run_steps(plan, steps, display, force)
    except UserError, StepFailed:
        # The notes may give the cause, and if a model failed the others still count.
        _show(console, plan, steps, any("/models/" in name for name in display.failures))
        raise
    _show(console, plan, steps, with_results=True)
    console.print(f"{len(result.built)} built, {len(result.up_to_date)} up to date")


def _show(console: Console, plan: Plan, steps: list[Step], with_results: bool) -> None:
    """The notes and results of every output that is up to date, whenever it was built."""
    with suppress(UserError):  # a raw file is missing, and the caller says so
        workspace = plan.workspace()
        statuses = workspace.survey(steps)
        for step, status in statuses.items():
            _print_notes(console, step.name, status)
        if with_results:
            _show_results(console, plan, workspace, [s for s in steps if statuses[s].is_current])


def _print_notes(console: Console, step: str, status: Status) -> None:
    for note in status.notes:
        console.print(f"note: {step}: {note}", style="yellow")


def _show_results(console: Console, plan: Plan, workspace: Workspace, current: list[Step]) -> None:
    for task in plan.study.tasks:
        own = [step for step in current if step.name.startswith(f"tasks/{task}/")]
        rows = [
            row
            for step in own
            if "/scores/" in step.name
            for row in workspace.manifest(step).summary.tables["metrics"]
            if row["split"] != "validation"
        ]
        outcome = plan.study.tasks[task].OUTCOME
        rows.sort(key=itemgetter("source", *outcome.outputs))
        rows.sort(key=lambda row: row["split"] != "test")
        if rows:
            console.print(_metrics_table(task, rows, outcome))
        for note in _notes(rows, outcome):
            console.print(note)
        for step in own:
            if step.output.endswith(".html"):
                console.print(f"Report: {workspace.root / step.output}")


def _metrics_table(task: str, rows: list[dict[str, Any]], outcome: Outcome) -> Table:
    """With several outputs there is no room for intervals, or for rows with no figure."""
    table = Table(task, "model", *outcome.headlines.values(), box=box.SIMPLE_HEAD)
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in rows:
        text = "-" if row["value"] is None else f"{row['value']:.3f}"
        if row["low"] is not None and not outcome.outputs:
            text += f" ({row['low']:.3f}-{row['high']:.3f})"
        cells.setdefault((_place(row, outcome), row["model"]), {})[row["metric"]] = text
    for key, values in cells.items():
        figures = [values[metric] for metric in outcome.headlines]
        if not outcome.outputs or figures[0] != "-":
            table.add_row(*key, *figures)
    return table


def _notes(rows: list[dict[str, Any]], outcome: Outcome) -> list[str]:
    """One line for each reason, with the places that it holds for."""
    places: dict[str, dict[str, None]] = {}
    for row in rows:
        if row["note"] and row["metric"] in outcome.headlines:
            places.setdefault(row["note"], {})[_place(row, outcome)] = None
    return [f"{', '.join(where)}: {note}" for note, where in places.items()]


def _place(row: dict[str, Any], outcome: Outcome) -> str:
    return f"{row['source']} {row['split']} {outcome.output_label.format(**row)}".strip()


def show_status(study: Path, task: str | None) -> None:
    console, statuses = plain_console(), api.status(study, task)
    for name, status in statuses.items():
        if not status.is_current:
            style = "dim" if status.state == "may run" else ""
            console.print(f"{status.state:9} {name}: {'; '.join(status.reasons)}", style=style)
    for name, status in statuses.items():
        _print_notes(console, name, status)
    counts = Counter(status.state for status in statuses.values())
    if counts["may run"]:
        console.print("A step that may run does so only if the content of an input changes.")
    console.print(", ".join(f"{counts[s]} {s}" for s in ("will run", "may run", "up to date")))

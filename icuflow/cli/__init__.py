"""The `icuflow` command. Each subcommand imports what it needs, so that `--help` is instant."""

import shlex
import signal
import sys
from pathlib import Path
from typing import Any

import click

from icuflow import sql
from icuflow.errors import StepFailed, UserError

_STUDY = click.argument("study", type=click.Path(path_type=Path))
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)
_TASK = click.option("--task", help="Only this task and what it needs.")
_OPEN_DATA = [name for layout in sql.layouts().values() for name in layout.get("open_data", ())]


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, StepFailed, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(2 if isinstance(error, UserError) else 1)
        except KeyboardInterrupt:
            click.echo("Stopped. Finished work is kept.", err=True)
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="icuflow")
def main() -> None:
    """Machine learning on ICU records, from raw files to evaluated models."""


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="icuflow-demo")
def demo(folder: Path) -> None:
    """Generate synthetic data in FOLDER, and run a study on it."""
    from icuflow.cli.starters import write_demo
    from icuflow.cli.terminal import run_in_terminal

    click.echo("The data are synthetic, with a planted signal. The scores say nothing of patients.")
    study = write_demo(folder)
    click.echo(f"Afterwards, see it in Dagster with: icuflow ui {study}")
    run_in_terminal(study, None, None)


@main.command(
    params=[
        click.Option([f"--{x['starter']['name']}"], type=_FOLDER, help=f"{x['title']}'s folder.")
        for x in sql.layouts().values()
        if "starter" in x
    ]
)
def init(**folders: Path | None) -> None:
    """Write a commented study.toml in this folder."""
    from icuflow.cli.starters import write_study

    write_study(Path("study.toml"), {name: path for name, path in folders.items() if path})
    first = "" if any(folders.values()) else "set the source's path in it, then "
    click.echo(f"Wrote study.toml. Next, {first}run: icuflow run study.toml")


@main.command(epilog=f"NAME is one of: {', '.join(_OPEN_DATA)}.")
@click.argument("name")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--mirror", default="https://physionet.org/files", show_default=True)
def fetch(name: str, folder: Path, mirror: str) -> None:
    """Download open data into FOLDER."""
    from icuflow import fetching
    from icuflow.cli.terminal import showing_progress

    with showing_progress() as progress:
        files, checked, terms = fetching.fetch(name, folder, mirror, progress)
    click.echo(f"{files} files in {folder}. {checked} have a published checksum, and match it.")
    click.echo(terms, nl=False)
    if starter := fetching.layout_with(name).starter:
        click.echo(f"Next: icuflow init --{starter.name} {shlex.quote(str(folder))}")


@main.command()
@_STUDY
@_TASK
@click.option(
    "--until", type=click.Choice(["sources", "cohort", "features"]), help="Stop after this layer."
)
@click.option(
    "--force", multiple=True, metavar="STEP", help="Build this step afresh, such as models/coi."
)
def run(study: Path, task: str | None, until: str | None, force: tuple[str, ...]) -> None:
    """Build all that is out of date in STUDY, and nothing else."""
    from icuflow.cli.terminal import run_in_terminal

    run_in_terminal(study, task, until, force)


@main.command()
@_STUDY
@_TASK
def status(study: Path, task: str | None) -> None:
    """Say what a run of STUDY would build, and why."""
    from icuflow.cli.terminal import show_status

    show_status(study, task)


@main.command()
@click.argument("bundle", type=click.Path(path_type=Path))
@click.option("--kind", help=f"One of: {', '.join(sql.layouts())}.")
@click.option("--path", type=_FOLDER, help="The folder of raw files.")
@click.option("--mapping", type=_FILE, help="A TOML file with a source's settings, as in a study.")
@click.option("--unit", multiple=True, metavar="CONCEPT=UNIT", help="Such as creatinine=umol/L.")
@click.option("--time-unit", help="For a table with numeric times, such as days.")
@click.option("--anyway", is_flag=True, help="Score data unlike the training data, and mark them.")
@click.option("--latest", is_flag=True, help="For a model of every hour: only each stay's last.")
@click.option("--times", type=click.Path(path_type=Path), help="For a model of your own labels.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="cpu")
@click.option("--out", required=True, type=_FILE, help="FILE.parquet or FILE.csv")
def predict(out: Path, unit: tuple[str, ...], **options: Any) -> None:
    """Score new patients with BUNDLE, a folder from a workspace's tasks/TASK/models/."""
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise UserError("--out must end in .parquet or .csv.")
    units = {name.strip().lower(): x.strip() for name, _, x in (u.partition("=") for u in unit)}
    if not all(units.values()):
        raise UserError("--unit takes a concept and its unit, as in creatinine=umol/L.")
    from icuflow.cli.scoring import predict_in_terminal

    predict_in_terminal(out=out, units=units, **options)


@main.command()
@_STUDY
@click.option("--id", required=True, help="A stay's id, or a person's.")
@click.option("--task", help="Needed if the study has several.")
@click.option("--model", help="Default: the ensemble.")
@click.option("--source", help="Needed if several sources have the id.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="The risk that a counterfactual must get under. Default: the one with the best F1.",
)
@click.option("--origin", help="For a forecast: the day it is made. Default: the last.")
def explain(study: Path, **choices: Any) -> None:
    """Write an interactive page about one patient of STUDY."""
    from icuflow import explaining

    click.echo(f"Page: {explaining.explain(study, **choices)}")


@main.command()
@_STUDY
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder.")
@click.option("--task", help="Needed if the study has several.")
@click.option("--source", help="Default: the task's training source.")
def export(study: Path, out: Path, task: str | None, source: str | None) -> None:
    """Write a source of STUDY as a MEDS dataset, with a task's labels and splits."""
    from icuflow import exporting
    from icuflow.cli.terminal import showing_progress

    with showing_progress() as progress:
        people = exporting.export(study, out, task, source, progress)
    click.echo(f"{people:,} people in {out}. It holds patient data, so keep it private.")


@main.command()
@_STUDY
@click.option("--port", type=click.IntRange(1, 65535), help="Default: the first free from 3000.")
@click.option("--read-only", is_flag=True, help="Let nobody start runs from the browser.")
def ui(study: Path, port: int | None, read_only: bool) -> None:
    """Serve Dagster's web UI, with the schedule and sensor of STUDY."""
    from icuflow.assets.server import serve

    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    serve(
        study,
        port,
        read_only,
        lambda url: click.echo(f"Serving {url} (keep it secret; Ctrl-C stops it)"),
    )

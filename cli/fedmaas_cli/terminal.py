"""A simulation as a person sees it: a progress bar, then the closing table."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer
from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from fedmaas_simulation.experiment import Interrupted, Progress, simulate
from fedmaas_simulation.result import Result
from fedmaas_simulation.trained import Trainer

_FORMATS = {"profit": ",.1f", "satisfaction": ".3f", "regret": ".4f"}


def run_and_show(
    values: Mapping[str, Any], out: Path | None, trainer: Trainer | None = None
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with progress_bars() as progress:
            result = simulate(values, out=out, progress=progress, trainer=trainer)
    except Interrupted as stopped:
        typer.echo(f"fedmaas: {stopped}", err=True)
        raise typer.Exit(130) from None
    _show(result)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage, on standard error. Nothing is drawn before the first stage starts."""
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    display = bars.Progress(*columns, console=Console(stderr=True), refresh_per_second=4)
    stages: dict[str, bars.TaskID] = {}

    def progress(stage: str, done: int, size: int) -> None:
        if stage not in stages:
            stages[stage] = display.add_task(stage, total=size)
            display.start()
        task = stages[stage]
        if done and not display.tasks[task].completed:
            # What a resumed run did earlier says nothing of its speed.
            display.reset(task, completed=done)
        display.update(task, completed=done)

    try:
        yield progress
    finally:
        if stages:
            display.stop()


def _show(result: Result) -> None:
    summary, console = result.summary, Console(markup=False, highlight=False)
    table = Table("policy", box=box.SIMPLE_HEAD)
    for heading in ("profit", "satisfaction", "regret", "profit / fixed"):
        table.add_column(heading, justify="right")
    fixed = summary["policies"]["fixed"]["profit"]
    for name, score in result.scores.items():
        figures = score.figures()
        cells = [
            f"{figures[f].mean:{spec}} ± {figures[f].margin:{spec}}" for f, spec in _FORMATS.items()
        ]
        ratio = f"{figures['profit'].mean / fixed:.2f}" if fixed > 0 else ""
        table.add_row(name, *cells, ratio, style="bold" if name == "learned" else None)
    console.print(table)
    privacy = summary["privacy"]
    for line in (
        f"Simulated, on {summary['scoring_episodes']:,} fresh episodes; ± is the 95% interval.",
        f"Training ended because {summary['ended_because']}.",
        f"Privacy spent: epsilon {privacy['epsilon']:.2f} at delta {privacy['delta']:g} a consumer."
        if privacy
        else "No privacy guarantee: the uploads carried no noise.",
        f"Report: {result.folder / 'report.html'}",
    ):
        console.print(line, soft_wrap=True)

"""The options that say which run is meant, shared by the commands that start one."""

from pathlib import Path
from typing import Annotated, Any

import typer

Preset = Annotated[str | None, typer.Option(metavar="NAME", help="private (the default) or paper.")]
City = Annotated[
    str | None,
    typer.Option(metavar="NAME|DIR", help="A bundled city (manhattan) or a city folder."),
]
Seed = Annotated[str | None, typer.Option(metavar="N", help="Seeds all but masks and noise (0).")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as privacy.epsilon=1."),
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run's folder (one under runs/).")
]


def gather(config: Path | None, pairs: list[str] | None, **flags: object) -> dict[str, Any]:
    """Settings by dotted name. `--set` overrides the file, and a flag overrides both."""
    from fedmaas.settings import parse_pairs, read_file

    given = {name: value for name, value in flags.items() if value is not None}
    return (read_file(config) if config else {}) | parse_pairs(pairs or []) | given

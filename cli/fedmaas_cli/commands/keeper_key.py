"""`fedmaas keeper-key`: the key that agents and nodes are told to trust."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def keeper_key(
    data_dir: Annotated[
        Path, typer.Option(metavar="DIR", envvar="FEDMAAS_DATA_DIR", help="The keeper's folder.")
    ] = Path("fedmaas-data"),
) -> None:
    """Print a keeper's public key, making one if its folder has none."""
    from fedmaas_keeper.keeper import FILE_NAME, Keeper

    is_new = not (data_dir / FILE_NAME).exists()
    with closing(Keeper(data_dir)) as keeper:
        print(keeper.public_key().hex())
    if is_new:
        print(f"This key is new. Serve the keeper with --data-dir {data_dir}.", file=sys.stderr)

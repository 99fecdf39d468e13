"""The table of profiles: a column for each trait, and optionally `count`."""

import re
from pathlib import Path

import numpy as np

from fedmaas.arrays import Floats
from fedmaas.city.model import Profiles
from fedmaas.errors import InputError
from fedmaas.tables import Number, open_table, write_table

MAX_TRAITS = 64
SATISFACTION = "satisfaction"
"""A policy sees this beside the traits, so no trait may take its name."""


def trait_name(heading: str) -> str:
    """`Full time`, `Full-time` and `full_time` are one trait."""
    return re.sub(r"\s+|(?<=[a-z])-(?=[a-z])", "_", heading.lower())


def read_profiles(path: Path) -> Profiles:
    """A city's own table, whose values are already in [0, 1]."""
    table = open_table(path, ("count",))
    traits = [name for name in table.names if name != table.find("count")]
    columns = table.read(
        {name: Number(name, minimum=0, maximum=1) for name in traits}
        | {"count": Number("count", minimum=0)}
    )
    counts = columns.pop("count")
    if not 1 <= len(traits) <= MAX_TRAITS or not counts.any():
        raise InputError(f"{path} needs rows, and a column for each of 1 to {MAX_TRAITS} traits")
    names = tuple(map(trait_name, traits))
    if len({*names, SATISFACTION}) <= len(names):
        raise InputError(f"{path} repeats a column, or has one named {SATISFACTION}: rename it")
    values = np.column_stack(list(columns.values()))
    return Profiles(names, values[counts > 0], counts[counts > 0])


def write_profiles(profiles: Profiles, path: Path) -> None:
    traits = dict(zip(profiles.columns, profiles.values.T, strict=True))
    write_table(path, traits | {"count": profiles.counts})


def count_profiles(columns: tuple[str, ...], values: Floats, counts: Floats) -> Profiles:
    """Merge equal rows, so that the table keeps no trace of who came where in the source."""
    distinct, row = np.unique(values.round(6), axis=0, return_inverse=True)
    return Profiles(columns, distinct, np.bincount(row, counts).astype(np.float64))

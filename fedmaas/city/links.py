"""The table of links: `from,to,provider,time,discomfort,price,cost,capacity`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmaas.arrays import Ints
from fedmaas.errors import InputError
from fedmaas.planning.network import ATTRIBUTES, Network
from fedmaas.tables import Column, Number, Text, read_table, write_table
from fedmaas.tables.columns import heading_key

MAX_FIGURE = 1e12
MAX_CAPACITY = 1e9

_COLUMNS: dict[str, Column] = {
    **{name: Text(name) for name in ("from", "to", "provider")},
    **{name: Number(name, minimum=0, maximum=MAX_FIGURE) for name in (*ATTRIBUTES, "cost")},
    "capacity": Number("capacity", minimum=0, maximum=MAX_CAPACITY, whole=True),
}


def read_links(path: Path | str) -> Network:
    """A network whose scales are 1. Places and providers are numbered as they first appear."""
    columns = read_table(path, _COLUMNS)
    if not len(columns["from"]):
        raise InputError(f"{path} has no links: add a row for each direction of each link")
    first_spelling: dict[str, str] = {}
    respelled = {
        name: first_spelling.setdefault(heading_key(name), name)
        for name in dict.fromkeys(columns["provider"])
    }
    columns["provider"] = np.array([respelled[name] for name in columns["provider"]], dtype=object)
    network = network_from(columns)
    _check_spelling(network, path)
    return network


def write_links(network: Network, path: Path | str) -> None:
    write_table(path, link_columns(network))


def network_from(columns: Mapping[str, NDArray[Any]]) -> Network:
    places, ends = _numbered(np.column_stack([columns["from"], columns["to"]]).ravel())
    providers, provider = _numbered(columns["provider"])
    return Network(
        places=places,
        providers=providers,
        tails=ends[0::2].copy(),
        heads=ends[1::2].copy(),
        provider=provider,
        attributes=np.column_stack([columns[name] for name in ATTRIBUTES]).astype(np.float64),
        cost=columns["cost"].astype(np.float64),
        capacity=columns["capacity"].astype(np.int64),
    )


def link_columns(network: Network) -> dict[str, NDArray[Any]]:
    places = np.array(network.places, dtype=object)
    return {
        "from": places[network.tails],
        "to": places[network.heads],
        "provider": np.array(network.providers, dtype=object)[network.provider],
        **dict(zip(ATTRIBUTES, network.attributes.T, strict=True)),
        "cost": network.cost,
        "capacity": network.capacity,
    }


def _check_spelling(network: Network, path: Path | str) -> None:
    """Ids may differ in case alone, but such a twin with no way in or out is a slip."""
    through = {network.places[place] for place in np.intersect1d(network.tails, network.heads)}
    seen: dict[str, str] = {}
    for place in network.places:
        twin = seen.setdefault(heading_key(place), place)
        if twin != place and not {twin, place} <= through:
            raise InputError(f"{path} has both {twin!r} and {place!r}: spell each place one way")


def _numbered(names: Iterable[str]) -> tuple[tuple[str, ...], Ints]:
    numbers: dict[str, int] = {}
    indices = [numbers.setdefault(name, len(numbers)) for name in names]
    return tuple(numbers), np.array(indices, dtype=np.int64)

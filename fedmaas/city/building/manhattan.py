"""The recipes of the two bundled cities."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedmaas.city.building.assumptions import Assumptions, Note, assume
from fedmaas.city.building.build import SURVEY_CREDIT, Sources, build_city
from fedmaas.city.model import City

_ISLANDS = ("103", "104", "105", "153", "194", "202")
"""Manhattan's zones that touch no other by land."""
_ONE_FOOT = 0.3048
_SUBWAY_FARE = 2.75
_PROVIDERS = ("provider 1", "provider 2", "provider 3")
_SEATS = 3
_CREDITS = (
    "Zones and trips: NYC Taxi & Limousine Commission, a sample of yellow-taxi trips of 2019",
    SURVEY_CREDIT,
)
_FEED_CREDITS = (
    "Subway: Metropolitan Transportation Authority, GTFS of 2018, without the A, F, J and Z",
    "Ferry: NYC Ferry, GTFS of 2025",
)


def rebuild_bundled(data: Path, note: Note) -> Iterator[tuple[City, Assumptions | None]]:
    """`manhattan`, then `manhattan-modes` with its assumptions."""
    sources = Sources(
        zones=data / "zones/taxi_zones.zip",
        trips=[data / "trips/yellow_2019_sample_official_headers.csv.gz"],
        gtfs=[data / "gtfs/nyc_subway.zip", data / "gtfs/nyc_ferry.zip"],
        profiles=data / "survey/cms_2017_main.csv.gz",
    )
    zones = {"where": "borough=Manhattan", "drop": _ISLANDS, "gap_metres": _ONE_FOOT}
    assumed = assume({"fare": _SUBWAY_FARE, "zones": zones})
    modes = build_city("manhattan-modes", sources, assumed, note)
    yield _as_in_the_paper(modes), None
    yield replace(modes, credits=_CREDITS + _FEED_CREDITS), assumed


def _as_in_the_paper(modes: City) -> City:
    """The same zones, demand and people, with three providers between each two neighbours."""
    network = modes.links
    walks = np.flatnonzero(network.provider == network.providers.index("walk"))
    links = np.repeat(walks, len(_PROVIDERS))
    # Walking comes first in a built network, so the zones have the first numbers.
    zones = network.tails[walks].max() + 1
    random = replace(
        network,
        places=network.places[:zones],
        providers=_PROVIDERS,
        tails=network.tails[links],
        heads=network.heads[links],
        provider=np.tile(np.arange(len(_PROVIDERS)), len(walks)),
        attributes=np.zeros((len(links), 3)),
        cost=np.zeros(len(links)),
        capacity=np.full(len(links), _SEATS),
        scales=np.ones(3),
    )
    assert modes.positions is not None
    return replace(
        modes,
        name="manhattan",
        links=random,
        labels=modes.labels[:zones],
        positions=modes.positions[:zones],
        random_links=True,
        credits=_CREDITS,
    )

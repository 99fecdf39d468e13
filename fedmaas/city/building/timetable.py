"""An ordinary day of a GTFS feed: which vehicles call where, and when."""

import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedmaas.arrays import Bools, Floats, Ints
from fedmaas.city.building.assumptions import Note
from fedmaas.city.building.fares import Fares, read_fares
from fedmaas.city.building.feed import Feed, open_feed
from fedmaas.city.building.places import kilometres
from fedmaas.city.building.service import ordinary_day
from fedmaas.errors import InputError
from fedmaas.tables import Number, Text

_MODES = {
    "tram": (0, 5, 6, 7, *range(900, 1000), *range(1300, 1500)),
    "subway": (1, 12, *range(400, 700)),
    "rail": (2, *range(100, 200), *range(300, 400)),
    "ferry": (4, *range(1000, 1100), 1200),
}
"""By `route_type`, the extended ones included. Anything else counts as a bus."""
_NOT_AVAILABLE = "1"


@dataclass(frozen=True)
class Route:
    id: str
    agency: str
    name: str
    mode: str


@dataclass(frozen=True, eq=False)
class Stops:
    ids: list[str]
    names: list[str]
    stations: list[int]
    """The index of each stop's parent station, or its own."""
    fare_zones: list[str]
    positions: Floats  # (stops, 2)


@dataclass(frozen=True, eq=False)
class Run:
    """All the day's trips of one route along one sequence of stops."""

    route: Route
    stops: Ints  # (calls,)
    minutes: Floats  # (calls,) since the first, averaged over the trips
    boards: Bools  # (calls,)
    alights: Bools  # (calls,)
    starts: Floats  # (trips,) minutes since midnight, which may pass 24:00


@dataclass(frozen=True, eq=False)
class Timetable:
    name: str
    stops: Stops
    runs: list[Run]
    fares: Fares


def read_timetable(path: Path, note: Note) -> Timetable:
    with open_feed(path) as feed:
        stops, routes, repeats = _read_stops(feed), _read_routes(feed), _read_frequencies(feed)
        listed = feed.rows("trips.txt", *map(Text, ("trip_id", "route_id", "service_id")))
        departures: Counter[str] = Counter()
        for trip, _, service in listed:
            departures[service] += len(repeats.get(trip, [0]))
        day, services = ordinary_day(feed, departures)
        trips = {trip: routes.get(route) for trip, route, service in listed if service in services}
        runs, kept = _read_runs(feed, stops, trips, repeats)
        fares = read_fares(feed, {route.agency for route in routes.values()})
    if not runs:
        raise InputError(f"no trip of {path} has a route, and two known stops with times in order")
    note(
        f"{path.name}: kept {sum(len(run.starts) for run in runs):,} departures of "
        f"{len({run.route for run in runs})} routes on an ordinary day, {day:%A %Y-%m-%d}"
    )
    if other_days := len({row[0] for row in listed}) - len(trips):
        note(f"{path.name}: dropped {other_days:,} trips of other days")
    if broken := len(trips) - kept:
        note(f"{path.name}: dropped {broken:,} trips without a route, or stops and times in order")
    return Timetable(path.name, stops, runs, fares)


def _read_stops(feed: Feed) -> Stops:
    rows = feed.rows(
        "stops.txt",
        Text("stop_id"),
        *(Text(name, optional=True) for name in ("stop_name", "parent_station", "zone_id")),
        Number("stop_lon", blank=True, minimum=-180, maximum=180),
        Number("stop_lat", blank=True, minimum=-90, maximum=90),
    )
    rows = list({row[0]: row for row in rows if not math.isnan(row[4] + row[5])}.values())
    index = {row[0]: i for i, row in enumerate(rows)}
    return Stops(
        ids=list(index),
        names=[row[1] or row[0] for row in rows],
        stations=[index.get(row[2], i) for i, row in enumerate(rows)],
        fare_zones=[row[3] for row in rows],
        positions=np.array([row[4:] for row in rows]),
    )


def _read_routes(feed: Feed) -> dict[str, Route]:
    routes = {}
    for route, agency, name, kind in feed.rows(
        "routes.txt",
        Text("route_id"),
        Text("agency_id", optional=True),
        Text("route_short_name", optional=True),
        Number("route_type", whole=True),
    ):
        mode = next((mode for mode, kinds in _MODES.items() if kind in kinds), "bus")
        routes[route] = Route(route, agency, name or route, mode)
    return routes


def _read_frequencies(feed: Feed) -> dict[str, list[float]]:
    """The start of each repeat of the trips that are given by headway."""
    starts: defaultdict[str, list[float]] = defaultdict(list)
    times = map(Text, ("trip_id", "start_time", "end_time"))
    for trip, start, end, headway in dict.fromkeys(
        feed.rows("frequencies.txt", *times, Number("headway_secs", minimum=10))
    ):
        first, last = _minutes(feed.path, start), _minutes(feed.path, end)
        starts[trip] += np.arange(first, last - 1e-9, headway / 60).tolist() or [first]
    return dict(starts)


def _read_runs(
    feed: Feed,
    stops: Stops,
    trips: dict[str, Route | None],
    repeats: dict[str, list[float]],
) -> tuple[list[Run], int]:
    """The runs, and how many listed trips went into them."""
    index = {stop: i for i, stop in enumerate(stops.ids)}
    alike: defaultdict[tuple[Any, ...], list[tuple[Floats, list[float]]]] = defaultdict(list)
    for trip, rows in itertools.groupby(_stop_times(feed), key=lambda row: row[0]):
        route = trips.get(trip)
        calls = [row for row in rows if row[1] in index] if route else []
        if len(calls) < 2:
            continue
        _, called, arrivals, departures, pickups, dropoffs = zip(*calls, strict=True)
        clock = (*departures[:-1], arrivals[-1])  # Nobody sits through the layover at the end.
        sequence = tuple(index[stop] for stop in called)
        minutes = _filled([_minutes(feed.path, text) for text in clock], stops, sequence)
        if (np.diff(minutes) >= 0).all():
            key = (route, sequence, pickups, dropoffs)
            alike[key].append((minutes - minutes[0], repeats.get(trip, [minutes[0]])))
    runs = [
        Run(
            route=route,
            stops=np.array(sequence),
            minutes=np.average([m for m, _ in group], axis=0, weights=[len(s) for _, s in group]),
            boards=np.array([kind != _NOT_AVAILABLE for kind in pickups]),
            alights=np.array([kind != _NOT_AVAILABLE for kind in dropoffs]),
            starts=np.concatenate([starts for _, starts in group]),
        )
        for (route, sequence, pickups, dropoffs), group in alike.items()
    ]
    return runs, sum(map(len, alike.values()))


def _stop_times(feed: Feed) -> Iterator[tuple[Any, ...]]:
    """Trip, stop, arrival, departure, pickup and drop-off, in order. The file may be very large."""
    columns = [
        Text("trip_id"),
        Number("stop_sequence"),
        Text("stop_id", blank=True),
        *(Text(name, optional=True) for name in ("arrival_time", "departure_time")),
        *(Text(name, optional=True) for name in ("pickup_type", "drop_off_type")),
    ]
    with feed.table("stop_times.txt", *columns).scan({c.name: c for c in columns}) as relation:
        ordered = relation.query(
            "calls",
            "SELECT trip_id, stop_id, coalesce(arrival_time, departure_time, ''), "
            "coalesce(departure_time, arrival_time, ''), "
            "pickup_type, drop_off_type FROM calls ORDER BY trip_id, stop_sequence",
        )
        assert ordered is not None
        yield from ordered.iter_rows()


def _filled(minutes: list[float], stops: Stops, sequence: Sequence[int]) -> Floats:
    """Blank times are shared out by distance. Before the first time or past the last, NaN."""
    times = np.array(minutes)
    if (blank := np.isnan(times)).any() and not blank.all():
        positions = stops.positions[list(sequence)]
        km = np.append(0, (kilometres(positions[:-1], positions[1:]) + 1e-6).cumsum())
        times[blank] = np.interp(km[blank], km[~blank], times[~blank], np.nan, np.nan)
    return times


@functools.lru_cache(maxsize=200_000)
def _minutes(path: Path, clock: str) -> float:
    if not clock:
        return math.nan
    if not (parts := re.fullmatch(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d))?", clock)):
        raise InputError(f"{path} has the time {clock!r}: write it as HH:MM:SS, as in 25:10:00")
    return int(parts[1]) * 60 + int(parts[2]) + int(parts[3] or 0) / 60

"""Where journeys go under the learned policy and under fixed weights: providers, links and maps."""

from dataclasses import dataclass

import numpy as np

from fedmaas.arrays import Floats, Ints
from fedmaas_simulation.result import Result

MOST_PROVIDERS = 6
"""If there are more, the least used share the last map and row."""
MOST_LINES = 300
"""A map draws only its busiest lines."""
_SIDE = 300
"""The longer side of a map, in its own units."""
_BUSIEST = 8


@dataclass(frozen=True)
class Stretch:
    """One provider's links between two places, in both directions."""

    ends: tuple[str, str]
    provider: str
    journeys: int
    change: int  # against fixed weights
    path: str  # in SVG


@dataclass(frozen=True)
class Provider:
    name: str
    time_share: tuple[float, float]  # of all time spent travelling: learned, fixed
    profit: tuple[float, float]  # an episode: learned, fixed
    busiest: list[Stretch]
    most_changed: list[Stretch]


@dataclass(frozen=True)
class Traffic:
    providers: list[Provider]
    busiest: list[Stretch]
    largest: int  # of all journeys and changes, so that every map has the same scale
    size: tuple[int, int] | None  # of a map, if the city has positions
    places: str  # an SVG path with a dot for each
    most_lines: int = MOST_LINES


def traffic(result: Result) -> Traffic:
    network, city = result.world.network, result.world.city
    use = np.stack([result.scores[name].link_use for name in ("learned", "fixed")])
    time = use * network.attributes[:, 0]
    time_share = time / np.maximum(time.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    profit = use * network.profit / result.settings.scoring_episodes

    # Being on board is a place of its own, at the position of the place where one boards.
    spots = np.arange(len(network.places))
    points: Ints = np.zeros((len(spots), 2), np.int64)
    if city.positions is not None:
        _, first, same = np.unique(city.positions, axis=0, return_index=True, return_inverse=True)
        spots, points = first[same], _project(city.positions)
    ends = np.sort(spots[np.column_stack([network.tails, network.heads])], axis=1)
    moving = (ends[:, 0] != ends[:, 1]) & use.any(axis=0)

    providers = []
    for name, own in _shown(network.providers, np.bincount(network.provider, time_share.sum(0))):
        links = np.isin(network.provider, own)
        pairs, pair = np.unique(ends[links & moving], axis=0, return_inverse=True)
        learned, fixed = (np.bincount(pair, each[links & moving]).astype(int) for each in use)
        busiest, most_changed = (
            [
                Stretch(
                    (city.labels[pairs[k, 0]], city.labels[pairs[k, 1]]),
                    name,
                    int(learned[k]),
                    int(learned[k] - fixed[k]),
                    "M{} {} {} {}".format(*points[pairs[k]].ravel()),
                )
                for k in _largest(amounts)
            ]
            for amounts in (learned, abs(learned - fixed))
        )
        shares, profits = (tuple(each[:, links].sum(axis=1)) for each in (time_share, profit))
        providers.append(Provider(name, shares, profits, busiest, most_changed))

    drawn = [each for provider in providers for each in provider.busiest + provider.most_changed]
    ranked = sorted((s for p in providers for s in p.busiest), key=lambda s: -s.journeys)
    return Traffic(
        providers,
        ranked[:_BUSIEST],
        largest=max((max(each.journeys, abs(each.change)) for each in drawn), default=1),
        size=tuple(points.max(axis=0)) if points.any() else None,
        places="".join(f"M{x} {y}h0" for x, y in np.unique(points, axis=0)),
    )


def _shown(names: tuple[str, ...], use: Floats | Ints) -> list[tuple[str, Ints]]:
    """The name and providers of each map."""
    order = np.argsort(-use, kind="stable")
    alone = len(order) if len(order) <= MOST_PROVIDERS else MOST_PROVIDERS - 1
    shown: list[tuple[str, Ints]] = [(names[order[k]], order[k : k + 1]) for k in range(alone)]
    shown.sort(key=lambda each: each[1][0])  # The city's own order is the same in every run.
    if len(rest := order[alone:]):
        shown.append((f"{len(rest)} others", rest))
    return shown


def _largest(amounts: Ints) -> Ints:
    order = np.argsort(-amounts, kind="stable")[:MOST_LINES]
    return order[amounts[order] > 0]


def _project(positions: Floats) -> Ints:
    """(places, 2) points, north up, from longitudes and latitudes."""
    longitude, latitude = positions.T
    east = (longitude - longitude[0] + 180) % 360  # A city may straddle the 180th meridian.
    points = np.column_stack([east * np.cos(np.radians(latitude.mean())), -latitude])
    points -= points.min(axis=0)
    rounded: Ints = np.rint(points * _SIDE / (points.max() or 1)).astype(np.int64)
    return rounded

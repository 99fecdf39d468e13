"""Links for the modes without a timetable: walking, shared bikes and taxis."""

import numpy as np

from fedmaas.arrays import Bools
from fedmaas.city.building.assumptions import Assumptions, Note, StreetMode
from fedmaas.city.building.draft import Draft
from fedmaas.city.building.taxi import Tariff, fit
from fedmaas.city.building.trips import Observed, PairTotals

_SHORTEST_KM = 0.05


def add_streets(
    draft: Draft, assumed: Assumptions, fare: float, trips: PairTotals | None, note: Note
) -> None:
    places = draft.places
    for name in dict.fromkeys(assumed.street_modes):
        mode: StreetMode = getattr(assumed, name)
        pairs = places.roads if name == "taxi" else places.streets
        km = places.km[pairs].clip(_SHORTEST_KM) * assumed.detour
        minutes = Tariff(0, 60 * km / mode.speed)
        price = Tariff(fare * mode.flat_fare, fare * mode.fare_per_km * km)
        if name == "taxi":
            minutes = _fitted("times", pairs, minutes, trips.minutes if trips else None, note)
            price = _fitted("fares", pairs, price, trips.fares if trips else None, note)

        on_board = list(places.names)
        if name != "walk":
            for place in np.flatnonzero(pairs.any(axis=1)).tolist():
                ground, on_board[place] = places.names[place], draft.aboard(place, name)
                wait = mode.boarding_minutes
                draft.add(
                    ground,
                    on_board[place],
                    name,
                    mode,
                    time=wait,
                    discomfort=wait,
                    price=price.flat,
                )
                draft.add(on_board[place], ground, name, mode)
        for tail, head, time, paid in zip(
            *pairs.nonzero(), minutes.links, price.links, strict=True
        ):
            discomfort = time * mode.discomfort
            draft.add(
                on_board[tail],
                on_board[head],
                name,
                mode,
                time=time,
                discomfort=discomfort,
                price=paid,
            )


def _fitted(what: str, roads: Bools, assumed: Tariff, seen: Observed | None, note: Note) -> Tariff:
    if seen is None or not len(seen.records) or not assumed.links.all():
        note(f"taxi {what} are assumed from distance")
        return assumed
    tariff, error = fit(roads, assumed, seen)
    note(
        f"taxi {what} are fitted to {seen.records.sum():,.0f} trips; the median trip's pair of "
        f"places is off by {error:.0%}"
    )
    return tariff

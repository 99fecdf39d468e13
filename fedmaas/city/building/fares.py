"""A feed's fares, from `fare_attributes.txt` and `fare_rules.txt`."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from fedmaas.city.building.feed import Feed
from fedmaas.tables import Number, Text


@dataclass(frozen=True, order=True)
class Fare:
    price: float
    free_transfers: bool


@dataclass(frozen=True)
class Fares:
    rules: dict[tuple[str, ...], Fare]
    """By agency, route, origin zone and destination zone. An empty one stands for any."""
    currencies: frozenset[str]

    def between(self, agency: str, route: str, origin: str, destination: str) -> Fare | None:
        """The cheapest fare that applies."""
        keys = itertools.product(*((part, "") for part in (agency, route, origin, destination)))
        return min((self.rules[key] for key in keys if key in self.rules), default=None)


def read_fares(feed: Feed, agencies: set[str]) -> Fares:
    limits = defaultdict(list)
    for fare_id, route, origin, destination, contains in feed.rows(
        "fare_rules.txt",
        Text("fare_id"),
        *(Text(f"{n}_id", optional=True) for n in ("route", "origin", "destination", "contains")),
    ):
        # A rule on the zones passed through is read as one on rides within such a zone.
        limits[fare_id].append((route, origin or contains, destination or contains))
    rules: dict[tuple[str, ...], Fare] = {}
    currencies = set()
    for fare_id, price, transfers, agency, currency in feed.rows(
        "fare_attributes.txt",
        Text("fare_id"),
        Number("price", minimum=0),
        Number("transfers", optional=True),
        Text("agency_id", optional=True),
        Text("currency_type", optional=True),
    ):
        fare = Fare(price, transfers != 0)
        currencies.add(currency.upper())
        for limit in limits.get(fare_id, [("", "", "")]):
            key = (agency if agency in agencies else "", *limit)
            rules[key] = min(fare, rules.get(key, fare))
    return Fares(rules, frozenset(currencies - {""}))

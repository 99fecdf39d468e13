"""Simulated demand, drawn around the mean hourly pickups of three New York providers.

The bundled rates were computed from the trip records of the NYC Taxi & Limousine Commission and of
Citi Bike, by `python -m fedmaas_forecaster.simulated yellow=FILE green=FILE citibike=FILE`.
"""

import sys
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fedmaas.arrays import Floats
from fedmaas.errors import InputError
from fedmaas.forecasting.baseline import known_mean
from fedmaas.forecasting.calendar import SUNDAY, calendar
from fedmaas.forecasting.demand import Demand
from fedmaas.forecasting.reading import read_demand
from fedmaas.forecasting.settings import Source
from fedmaas.tables import Column, Number, Text, read_table, write_table

RATES = Path(__file__).with_name("mean_rates.csv")
DAYS = 70
_ZONES = 24  # the busiest of each provider
_HOURS = [f"{kind}_{hour:02}" for kind in ("weekday", "weekend") for hour in range(24)]
_DAY_SPREAD, _HOUR_SPREAD = 0.08, 0.1


def simulate_demand(name: str, provider: str, now: np.datetime64) -> Demand:
    """The last ten weeks up to `now`. An hour's count is the same whenever it is asked for."""
    columns: dict[str, Column] = {"provider": Text("provider"), "zone": Text("zone")}
    table = read_table(RATES, columns | {hour: Number(hour) for hour in _HOURS})
    if not (rows := table["provider"] == provider).any():
        known = ", ".join(sorted(set(table["provider"])))
        raise InputError(f"there are no rates to simulate {provider!r} from: choose from {known}")
    rates = np.stack([table[hour][rows] for hour in _HOURS], axis=1).reshape(-1, 2, 24)
    days = now.astype("datetime64[D]") + np.arange(-DAYS, 1)
    weekend = calendar(days, "")["day of week"] >= SUNDAY - 1
    counts = [
        _day(
            rates[:, int(off)], np.random.default_rng([zlib.crc32(name.encode()), day.astype(int)])
        )
        for day, off in zip(days, weekend, strict=True)
    ]
    start, zones = days[0].astype("datetime64[s]"), tuple(table["zone"][rows])
    return Demand(name, zones, start, 3600, np.hstack(counts, dtype=np.float32), simulated=True)


def _day(rates: Floats, random: np.random.Generator) -> Floats:
    swing = random.normal(0, _DAY_SPREAD) + random.normal(0, _HOUR_SPREAD, rates.shape)
    return random.poisson(rates * np.exp(swing)).astype(np.float32)


def write_rates(path: Path, files: Mapping[str, Path]) -> None:
    """Each provider's mean count by zone and hour, from tables of hourly counts."""
    labels, rates = [], []
    for provider, file in files.items():
        demand = read_demand(provider, file, Source(), interval=3600)
        when = calendar(demand.times(np.arange(demand.steps)), "")
        slots = when["hour of day"] + 24 * (when["day of week"] >= SUNDAY - 1)
        means = np.stack([known_mean(demand.counts[:, slots == s]) for s in range(len(_HOURS))], 1)
        for row in np.sort(np.argsort(-means.sum(1))[:_ZONES]):
            labels.append((provider, demand.series[row]))
            rates.append(means[row].astype(np.float64).round(1))
    columns = [*zip(*labels, strict=True), *np.transpose(rates)]
    write_table(path, dict(zip(["provider", "zone", *_HOURS], columns, strict=True)))


if __name__ == "__main__":
    write_rates(RATES, {n: Path(f) for n, _, f in (pair.partition("=") for pair in sys.argv[1:])})

"""Demand follows the wall clock, on which a spring hour is skipped and an autumn one repeats."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from fedmaas.arrays import Bools
from fedmaas.forecasting.demand import Times

_LAST_ZONE = "Etc/GMT+12"


def from_utc(times: Times, zone: str) -> Times:
    """What the wall clock showed at each of these times."""
    distinct, places = np.unique(times, return_inverse=True)
    return np.array([wall_time(t.replace(tzinfo=UTC), zone) for t in distinct.tolist()])[places]


def wall_time(moment: datetime, zone: str) -> np.datetime64:
    """With no zone, the earliest time that any clock on Earth shows."""
    return np.datetime64(moment.astimezone(ZoneInfo(zone or _LAST_ZONE)).replace(tzinfo=None), "s")


def skipped(times: Times, zone: str) -> Bools:
    """Which of these times the clock jumped over."""
    clock = ZoneInfo(zone)
    return np.array([_set_back(time, clock) < timedelta(0) for time in times.tolist()], bool)


def repeats(time: np.datetime64, zone: str) -> bool:
    """Whether the clock showed this time twice. With no zone, whether any clock did."""
    zones = [zone] if zone else available_timezones()
    moment = datetime.fromisoformat(str(time))
    return any(_set_back(moment, ZoneInfo(name)) > timedelta(0) for name in zones)


def _set_back(time: datetime, clock: ZoneInfo) -> timedelta:
    first, second = (clock.utcoffset(time.replace(fold=fold)) or timedelta(0) for fold in (0, 1))
    return first - second

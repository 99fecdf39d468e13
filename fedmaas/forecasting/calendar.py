"""The calendar variables of a run of times."""

import holidays
import numpy as np

from fedmaas.arrays import Ints
from fedmaas.errors import InputError
from fedmaas.forecasting.demand import Times

SUNDAY = 6


def calendar(times: Times, region: str) -> dict[str, Ints]:
    """Each of `architecture.CALENDAR` for these rising times."""
    days = times.astype("datetime64[D]")
    dates = _holidays(region, range(days[0].item().year - 1, days[-1].item().year + 2))
    return {
        "hour of day": (times - days) // np.timedelta64(1, "h"),
        "day of week": (days.astype(np.int64) + 3) % 7,  # 1970 began on a Thursday
        # An ordinary day, a holiday, its eve or the day after.
        "holiday": np.select([np.isin(days + shift, dates) for shift in (0, 1, -1)], [1, 2, 3]),
    }


def _holidays(region: str, years: range) -> Times:
    if not region:
        return np.empty(0, "datetime64[D]")
    country, _, subdivision = region.upper().partition("-")
    try:
        found = holidays.country_holidays(country, subdivision or None, years)
    except NotImplementedError:
        raise InputError(
            f"no holidays are known for {region!r}: give an ISO 3166 code such as US, GB-ENG "
            "or DE-BY, or an empty text for none"
        ) from None
    return np.array(list(found), "datetime64[D]")

"""Which of a feed's services run on an ordinary day."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date, datetime, timedelta

from fedmaas.city.building.feed import Feed
from fedmaas.errors import InputError
from fedmaas.tables import Number, Text

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HORIZON_DAYS = 366
"""A service is followed for this long. Many feeds end in a far-off year."""
_ADDED = 1


def ordinary_day(feed: Feed, departures: Mapping[str, int]) -> tuple[date, frozenset[str]]:
    """The set of services that makes most of the feed's departures, and its first day."""
    running: defaultdict[date, set[str]] = defaultdict(set)
    weekly = feed.rows(
        "calendar.txt",
        *map(Text, ("service_id", "start_date", "end_date")),
        *(Number(day, minimum=0, maximum=1) for day in _WEEKDAYS),
    )
    periods = [(row[0], _date(feed, row[1]), _date(feed, row[2]), row[3:]) for row in weekly]
    latest_start = max((start for _, start, _, _ in periods), default=date.min)
    for service, start, end, weekdays in periods:
        since = max(0, (latest_start - start).days - _HORIZON_DAYS)
        until = min((end - start).days, (latest_start - start).days + _HORIZON_DAYS)
        for day in (start + timedelta(days) for days in range(since, until + 1)):
            if weekdays[day.weekday()]:
                running[day].add(service)
    for service, text, exception in feed.rows(
        "calendar_dates.txt",
        Text("service_id"),
        Text("date"),
        Number("exception_type", minimum=1, maximum=2, whole=True),
    ):
        services = running[_date(feed, text)]
        (services.add if exception == _ADDED else services.discard)(service)

    totals: Counter[frozenset[str]] = Counter()
    for day in sorted(running):
        totals[frozenset(running[day])] += sum(departures.get(s, 0) for s in running[day])
    if not totals.total():
        raise InputError(
            f"no trip of {feed.path} runs on any day: check the service_id values in trips.txt "
            "against calendar.txt or calendar_dates.txt"
        )
    [(usual, _)] = totals.most_common(1)
    return min(day for day in running if running[day] == usual), usual


def _date(feed: Feed, text: str) -> date:
    try:
        return datetime.fromisoformat(text).date()
    except ValueError:
        raise InputError(f"the calendar of {feed.path} has {text!r}: write YYYYMMDD") from None

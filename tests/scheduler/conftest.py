import pytest

from fedmaas_scheduler.seats.redis import RedisSeats
from fedmaas_scheduler.seats.sqlite import SqliteSeats


@pytest.fixture(params=["sqlite", "redis"])
def open_seats(request, tmp_path):
    """Opens one store any number of times, as replicas do."""
    opened = []

    def connect():
        if request.param == "sqlite":
            opened.append(SqliteSeats(tmp_path / "seats.db"))
        else:
            opened.append(RedisSeats(request.getfixturevalue("redis_server").url))
        return opened[-1]

    yield connect
    for seats in opened:
        seats.close()

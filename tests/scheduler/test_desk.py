import asyncio
from uuid import uuid4

import pytest

from fedmaas.errors import FedmaasError, InputError, Unavailable
from fedmaas.planning.plans import Reason
from fedmaas_scheduler.batching import Batcher
from fedmaas_scheduler.desk import Desk
from fedmaas_scheduler.request import LiveRequest
from fedmaas_scheduler.seats.sqlite import SqliteSeats
from tests.planning.networks import network_of

FAST, SLOW = ("a", "b", (1, 0, 5), 1), ("a", "b", (9, 0, 6), 1)
NETWORK = network_of(FAST, SLOW)
NOW = 1_800_000_000
HURRIED = (1, 0, 0)


def request(weights=HURRIED, destination="b", departure=None, id_=None):
    return LiveRequest(id_ or uuid4().hex, "a", destination, weights, departure)


def book(desk, id_=None, departure=None):
    return desk.book(id_ or uuid4().hex, "a", "b", HURRIED, departure)


def test_seats_run_out_within_a_slot_and_cancelling_frees_one(open_seats):
    one, other = (Desk(NETWORK, open_seats(), clock=lambda: NOW) for _ in range(2))
    first = uuid4().hex
    assert [book(one, first).time, book(other).time] == [1, 9]
    assert book(one, departure=NOW + 899).reason is Reason.NO_CAPACITY
    assert book(one, departure=NOW + 900).time == 1
    assert other.cancel(first)
    assert book(one).time == 1
    with pytest.raises(InputError, match="cancelled"):
        book(one, first)


def test_a_retry_gets_the_same_journey_even_late_and_elsewhere(open_seats):
    id_, desk = uuid4().hex, Desk(NETWORK, open_seats(), clock=lambda: NOW)
    journey = book(desk, id_, NOW)
    assert book(desk).time == 9
    assert book(desk, id_, NOW) == journey  # Though no seat is left.
    assert book(Desk(NETWORK, open_seats(), clock=lambda: NOW + 1000), id_, NOW) == journey
    with pytest.raises(InputError, match="another request"):
        book(desk, id_, NOW + 900)


def test_every_replica_plans_with_an_operator_s_updates(open_seats):
    one, other = (Desk(NETWORK, open_seats(), clock=lambda: NOW) for _ in range(2))
    assert book(other, departure=NOW + 900).time == 1
    one.links.update("a", "b", "p0", closed=True)
    assert book(other).time == 9
    one.links.update("a", "b", "p0", price=7, capacity=2)
    assert not book(other).served
    one.links.update("a", "b", "p0", closed=False)
    assert [book(other).price for _ in range(3)] == [7, 7, 0]


@pytest.mark.parametrize(
    ("provider", "change"),
    [("p9", {"price": 1}), ("p0", {}), ("p0", {"price": float("nan")}), ("p0", {"capacity": -1})],
)
def test_a_bad_update_changes_nothing(provider, change):
    desk = Desk(NETWORK)
    with pytest.raises(InputError):
        desk.links.update("a", "b", provider, **change)
    assert book(desk).price == 5


def test_seats_stay_taken_when_the_city_s_links_are_reordered(open_seats):
    book(Desk(NETWORK, open_seats(), clock=lambda: NOW))
    edited = network_of(("b", "a", 1, 1), SLOW, FAST)
    edited.provider[:] = [2, 1, 0]
    assert book(Desk(edited, open_seats(), clock=lambda: NOW)).time == 9


def test_a_replica_with_other_slots_sells_nothing(open_seats):
    book(Desk(NETWORK, open_seats()))
    with pytest.raises(FedmaasError, match="set slot_minutes to 15"):
        book(Desk(NETWORK, open_seats(), slot_minutes=10))


@pytest.mark.parametrize("scale", [1, 1e9])
def test_larger_weights_buy_no_priority(scale):
    thrifty, hurried = Desk(NETWORK).book_all([request((0, 0, scale)), request()])
    assert (thrifty.time, hurried.time) == (9, 1)


def test_one_bad_request_fails_no_other():
    good = request()
    batch = [request(destination="x"), good, good, request((1, 1, 1), id_=good.request_id)]
    batch += [request(departure=when) for when in (0, NOW * 1000, float("nan"))]
    desk = Desk(NETWORK, clock=lambda: NOW)
    unknown, journey, retry, *refused = desk.book_all(batch)
    assert (unknown.reason, journey.time, retry) == (Reason.UNKNOWN_PLACE, 1, journey)
    assert [type(answer) for answer in refused] == [InputError] * 4
    assert book(desk).time == 9


def test_a_failure_in_one_slot_hides_no_journey_sold_in_another(monkeypatch):
    desk, reserve = Desk(NETWORK, clock=lambda: NOW), SqliteSeats.reserve

    def only_now(seats, reservation):
        if reservation.slot > NOW:
            raise FedmaasError("broken")
        return reserve(seats, reservation)

    monkeypatch.setattr(SqliteSeats, "reserve", only_now)
    sold, failed = desk.book_all([request(), request(departure=NOW + 900)])
    assert (sold.time, str(failed)) == (1, "broken")


@pytest.mark.parametrize(
    "bad",
    [{"weights": (1, -1, 1)}, {"weights": (1, 1)}, {"weights": (1, 1, float("inf"))}, {"id_": "7"}],
)
def test_a_malformed_request_is_refused(bad):
    with pytest.raises(InputError):
        request(**bad)


def test_waiting_requests_are_planned_together_and_the_queue_is_bounded():
    async def scene():
        batcher = Batcher(Desk(NETWORK), max_batch=10, max_queue=3, gather_seconds=0)
        requests = request(), request((0, 0, 1)), request()
        gone, thrifty, hurried = (asyncio.create_task(batcher.book(each)) for each in requests)
        await asyncio.sleep(0)
        with pytest.raises(Unavailable, match="3 requests are waiting"):
            await batcher.book(request())
        gone.cancel()
        running = asyncio.create_task(batcher.run())
        assert [(await thrifty).time, (await hurried).time] == [9, 1]
        running.cancel()

    asyncio.run(scene())

import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen
from uuid import uuid4

import grpc
import numpy as np
import pytest

from fedmaas.city import load_city
from fedmaas.errors import InputError, Unavailable
from fedmaas.planning.client import SchedulerClient
from fedmaas.planning.planner import Planner
from fedmaas.planning.plans import Reason
from fedmaas.rpc.certificates import Authority
from fedmaas.rpc.channels import connect
from fedmaas.rpc.roles import Role
from fedmaas.rpc.status import StatusError
from fedmaas.v1.scheduler_pb2 import PlanRequest
from fedmaas.v1.scheduler_pb2_grpc import SchedulerServiceStub
from fedmaas_scheduler.seats.port import Reservation
from fedmaas_scheduler.seats.redis import RedisSeats
from fedmaas_scheduler.service import MAX_REQUESTS
from fedmaas_simulation.supervisor import Supervisor
from tests.rpc.harness import eventually

NETWORK = load_city("manhattan").network(3)
EQUAL = (1, 1, 1)


class Deployment:
    def __init__(self, folder, supervisor, names, **settings):
        self.folder, self.authority = folder, Authority.create(folder / "authority")
        certs = self.authority.issue(folder / "scheduler", Role.SCHEDULER)
        settings |= {"certs": certs, "data_dir": folder / "data", "seed": 3}
        self.endpoints = supervisor.start_all(dict.fromkeys(names, ("scheduler", settings)))

    def channel(self, role=Role.AGENT, name="one"):
        certs = self.authority.issue(self.folder / uuid4().hex, role)
        return connect(self.endpoints[name].address, certs, Role.SCHEDULER)

    def client(self, role=Role.AGENT, name="one"):
        return SchedulerClient(self.channel(role, name))


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scheduler")
    with Supervisor(folder) as supervisor:
        yield Deployment(folder, supervisor, ["one"], max_plans=1, time_limit=2)


def test_the_stateless_call_gives_the_plan_made_in_process(deployment):
    client, rng = deployment.client(), np.random.default_rng(0)
    requests = *rng.integers(-1, 4, size=(2, 50)), rng.random((50, 3)), np.array([0, 3, 50])
    remote, local = client.plan(*requests), Planner(client.network).plan(*requests)
    np.testing.assert_equal(vars(remote), vars(local))
    assert client.network.places == NETWORK.places
    assert (client.network.cost == NETWORK.cost).all()
    with urlopen(deployment.endpoints["one"].metrics_url) as page:
        assert 'fedmaas_solver_seconds_count{path="contended"} 1.0' in page.read().decode()


def test_a_journey_is_booked_retried_and_cancelled(deployment):
    client, id_ = deployment.client(), uuid4().hex
    journey = client.book(id_, "161", "87", EQUAL)
    best = Planner(NETWORK).plan(NETWORK.index_of(["161"]), NETWORK.index_of(["87"]), [EQUAL])
    assert [(leg.origin, leg.destination, leg.provider) for leg in journey.legs] == [
        NETWORK.name_of(link) for link in best.links
    ]
    assert journey.profit == pytest.approx(best.totals(NETWORK.profit)[0])
    assert client.book(id_, "161", "87", EQUAL) == journey
    assert [client.cancel(id_), client.cancel(id_)] == [True, False]
    assert client.book(uuid4().hex, "161", "Moon", EQUAL).reason is Reason.UNKNOWN_PLACE
    with pytest.raises(InputError, match="w_discomfort"):
        client.book(uuid4().hex, "161", "87", (1, -1, 1))


def test_plans_and_clients_follow_an_operator_s_update(deployment):
    agent, operator = deployment.client(), deployment.client(Role.OPERATOR)
    [link, *_] = agent.plan([20], [30], [EQUAL]).links
    assert agent.network.capacity[link] == 3
    operator.update_link(*NETWORK.name_of(link), closed=True)
    assert link not in agent.plan([20], [30], [EQUAL]).links
    assert agent.network.capacity[link] == 0
    operator.update_link(*NETWORK.name_of(link), closed=False)


@pytest.mark.parametrize("role", [role for role in Role if role != Role.OPERATOR])
def test_only_operators_update_links_and_only_agents_plan_too(deployment, role):
    client = deployment.client(role)
    calls = [lambda: client.update_link(*NETWORK.name_of(0), price=0)]
    if role != Role.AGENT:
        calls += [
            lambda: client.network,
            lambda: client.plan([0], [1], [EQUAL]),
            lambda: client.book(uuid4().hex, "161", "87", EQUAL),
            lambda: client.cancel(uuid4().hex),
        ]
    for call in calls:
        with pytest.raises(StatusError) as refusal:
            call()
        assert refusal.value.code == grpc.StatusCode.PERMISSION_DENIED


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"weights": [1, 1]}, "three for each"),
        ({"weights": [1, np.nan, 1]}, "row 1 of the requests, column w_discomfort"),
        ({"destinations": []}, "0 destinations"),
        ({"batches": [0, 7]}, "offsets"),
        ({"origins": [0] * (MAX_REQUESTS + 1)}, "split it"),
    ],
)
def test_a_malformed_call_is_refused_with_its_cause(deployment, fields, cause):
    request = PlanRequest(**{"origins": [0], "destinations": [1], "weights": EQUAL} | fields)
    with pytest.raises(InputError, match=cause):
        SchedulerServiceStub(deployment.channel()).Plan(request)


def test_a_long_plan_sheds_other_plans_but_holds_up_no_booking(deployment):
    client, rng = deployment.client(), np.random.default_rng(0)
    hard = *rng.integers(63, size=(2, 1500)), rng.random((1500, 3))
    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(client.plan, *hard) for _ in range(2)]
        [refused] = eventually(lambda: [call for call in calls if call.done()])
        assert isinstance(refused.exception(), Unavailable)
        assert client.book(uuid4().hex, "87", "161", EQUAL).served
        calls.remove(refused)
        assert calls[0].result().timed_out


def test_two_replicas_sell_no_seat_twice_and_lose_no_journey_when_one_is_killed(
    tmp_path, redis_server
):
    departure, answered, killed = time.time() + 3600, {}, threading.Event()
    places = NETWORK.places[:30]

    def travel(number):
        rng, id_ = np.random.default_rng(number), uuid4().hex
        request = id_, *rng.choice(places, 2, replace=False), rng.random(3), departure
        for attempt in range(number, number + 100):
            try:
                journey = clients[attempt % 2].book(*request)
                break
            except Unavailable:
                killed.set()
        else:
            pytest.fail("no replica answered")
        if number % 7 == 0:
            assert clients[1].cancel(id_) == journey.served
        else:
            answered[id_] = request, journey
        if number == 100:
            os.kill(both.endpoints["one"].pid, signal.SIGKILL)

    with Supervisor(tmp_path) as supervisor:
        both = Deployment(tmp_path, supervisor, ["one", "two"], store=redis_server.url)
        clients = [both.client(name=name) for name in ("one", "two")]
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(travel, range(400)))
        booked = [(request, journey) for request, journey in answered.values() if journey.served]
        assert all(clients[1].book(*request) == journey for request, journey in booked)

    legs = (leg for _, journey in booked for leg in journey.legs)
    riders = Counter((leg.origin, leg.destination, leg.provider) for leg in legs)
    assert killed.is_set()
    assert 100 < len(booked) < len(answered)
    assert max(riders.values()) == 3
    slot = int(departure // 900) * 900
    stored = RedisSeats(redis_server.url).reserve(Reservation(slot, [], {}, "old", 1)).taken
    assert sorted(stored.values()) == sorted(riders.values())  # No seat is held for nobody.

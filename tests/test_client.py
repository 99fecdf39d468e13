import socket
import subprocess
import sys

import pytest

from fedmaas.client import Client
from fedmaas.errors import InputError, Unavailable
from fedmaas.rpc.api import Api
from fedmaas.rpc.certificates import Authority
from fedmaas.rpc.config import ServiceSettings
from fedmaas.rpc.roles import Role
from fedmaas.rpc.server import serving
from fedmaas.v1 import coordinator_pb2 as pb
from fedmaas.v1.rounds_pb2 import RoundReport
from tests.rpc.harness import in_background


class Flaky:
    """A coordinator that loses its first reply, and breaks each watch after one report."""

    def __init__(self):
        self.request_ids = []

    def StartRun(self, request, context):
        self.request_ids.append(request.request_id)
        if len(self.request_ids) == 1:
            raise Unavailable("the reply was lost")
        return pb.StartRunResponse()

    def ListRuns(self, request, context):
        following = {"": "b", "b": "c", "c": ""}[request.page_token]
        return pb.ListRunsResponse(runs=[pb.Run(id=request.page_token)], next_page_token=following)

    async def WatchRun(self, request, context):
        yield pb.WatchRunResponse(reports=[RoundReport(model_version=request.skip_reports + 1)])
        if request.skip_reports < 2:
            raise Unavailable("it is shutting down")


@pytest.fixture
def authority(tmp_path):
    return Authority.create(tmp_path / "authority")


@pytest.fixture
def flaky():
    return Flaky()


@pytest.fixture
def client(authority, flaky, tmp_path):
    allow = {method: {Role.OPERATOR} for method in ("StartRun", "ListRuns", "WatchRun")}
    config = ServiceSettings(certs=authority.issue(tmp_path / "server", Role.COORDINATOR))
    api = Api("fedmaas.v1.CoordinatorService", flaky, allow)
    with (
        in_background(serving(config, Role.COORDINATOR, api)) as server,
        Client(server.address, authority.issue(tmp_path / "operator", Role.OPERATOR)) as client,
    ):
        yield client


def test_a_start_is_repeated_under_the_same_request_id(client, flaky):
    client.start_run()
    client.start_run()
    lost, repeated, other = flaky.request_ids
    assert lost == repeated != other


def test_a_broken_watch_resumes_after_its_last_report(client):
    assert [update.reports[0].model_version for update in client.watch_run("run")] == [1, 2, 3]


def test_a_list_runs_through_every_page(client):
    assert [run.id for run in client.list_runs()] == ["", "b", "c"]


def test_mistakes_are_named_before_anything_is_sent(client, tmp_path):
    with pytest.raises(InputError, match="policy, forecast"):
        client.start_run(kind="demand")
    with pytest.raises(InputError, match=r"cannot read .*policy\.safetensors"):
        client.import_policy(tmp_path)


def test_patience_runs_out(authority, tmp_path):
    certs = authority.issue(tmp_path / "operator", Role.OPERATOR)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with Client(address, certs, patience=0.2) as client:
            for call in (client.get_run, lambda run_id: next(client.watch_run(run_id))):
                with pytest.raises(Unavailable, match=address):
                    call("run")


def test_the_client_loads_no_heavy_library():
    script = "import sys, fedmaas.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "torch", "pydantic", "cryptography", "prometheus_client"} & set(loaded)

import json
import os
import signal
import socket
import subprocess
import sys
from dataclasses import asdict, replace

import pytest

from fedmaas.errors import FedmaasError
from fedmaas.rpc.certificates import Authority
from fedmaas.rpc.channels import connect
from fedmaas.rpc.roles import Role
from fedmaas.v1.keeper_pb2 import GetPublicKeyRequest
from fedmaas.v1.keeper_pb2_grpc import KeeperServiceStub
from fedmaas_simulation import supervisor as supervising
from fedmaas_simulation.supervisor import Supervisor
from tests.rpc.harness import eventually

PARENT = """
import json, pathlib, sys
from fedmaas_simulation.supervisor import Supervisor
with Supervisor(pathlib.Path(sys.argv[1])) as supervisor:
    supervisor.start("keeper", "keeper", json.loads(sys.argv[2]))
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def settings(tmp_path):
    certs = Authority.create(tmp_path / "ca").issue(tmp_path / "keeper", Role.KEEPER)
    return {"certs": certs, "data_dir": tmp_path / "data"}


def listed(folder):
    return json.loads((folder / "endpoints.json").read_text())


def is_closed(address):
    with socket.socket() as probe:
        host, port = address.split(":")
        return probe.connect_ex((host, int(port))) != 0


def test_a_killed_service_comes_back_on_its_addresses_and_drains_at_the_end(
    tmp_path, settings, monkeypatch
):
    monkeypatch.setenv("FEDMAAS_CERTS", "meant for another deployment")
    certs = Authority(tmp_path / "ca").issue(tmp_path / "client", Role.COORDINATOR)
    with Supervisor(tmp_path) as supervisor:
        first = supervisor.start("transit", "keeper", settings)
        assert listed(tmp_path) == [asdict(first)]
        with connect(first.address, certs, Role.KEEPER, timeout=120) as channel:
            ask = KeeperServiceStub(channel).GetPublicKey
            key = ask(GetPublicKeyRequest())
            os.kill(first.pid, signal.SIGKILL)
            eventually(lambda: listed(tmp_path)[0]["pid"] != first.pid)
            assert ask(GetPublicKeyRequest(), wait_for_ready=True) == key
        [second] = supervisor.endpoints()
        assert second == replace(first, pid=second.pid)
    with pytest.raises(ProcessLookupError):
        os.kill(second.pid, 0)
    lines = (tmp_path / "logs" / "transit.log").read_text().splitlines()
    messages = [json.loads(line)["message"] for line in lines]
    assert messages[-3:] == ["serving", "draining", "stopped"]


def test_a_service_that_cannot_start_is_explained_in_its_own_words(tmp_path, settings):
    explained = pytest.raises(FedmaasError, match=r"^keeper cannot run: .*did you mean min_cohort")
    with Supervisor(tmp_path) as supervisor, explained:
        supervisor.start("keeper", "keeper", settings | {"min_cohrt": 3})


def test_a_service_that_keeps_failing_is_given_up(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(supervising, "MAX_FAILURES", 2)
    with Supervisor(tmp_path) as supervisor:
        endpoint = supervisor.start("keeper", "keeper", settings)
        (settings["certs"] / "tls.key").unlink()
        os.kill(endpoint.pid, signal.SIGKILL)
        with pytest.raises(FedmaasError, match=r"tls\.key"):
            eventually(supervisor.check)


@pytest.mark.parametrize("frozen", [False, True])
def test_no_service_outlives_a_killed_parent(tmp_path, settings, frozen):
    command = [sys.executable, "-c", PARENT, tmp_path, json.dumps(settings, default=str)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        [child] = listed(tmp_path)
        if frozen:
            os.kill(child["pid"], signal.SIGSTOP)
            state = ["ps", "-o", "stat=", "-p", str(child["pid"])]
            eventually(lambda: subprocess.check_output(state).startswith(b"T"))
        parent.kill()
    eventually(lambda: is_closed(child["address"]))

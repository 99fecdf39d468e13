import socket
import subprocess
from contextlib import ExitStack

import pytest


@pytest.fixture(scope="module")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    return find


@pytest.fixture(scope="module")
def spawn(tmp_path_factory):
    """Starts a process that is killed after the module's tests."""
    logs = tmp_path_factory.mktemp("logs")
    with ExitStack() as stack:

        def start(name, *command, **options):
            log = stack.enter_context((logs / f"{name}.log").open("wb"))
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        yield start

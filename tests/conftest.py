import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public source data."""
    if not (folder := os.environ.get("FEDMAAS_DATA")):
        pytest.skip("set FEDMAAS_DATA to the folder of public source data")
    return Path(folder)


@pytest.fixture(scope="session")
def program():
    """Finds a program on PATH. Without it a test is skipped, or fails under CI."""

    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


class RedisServer:
    """A durable Redis on loopback that a test can kill and start again."""

    def __init__(self, binary, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.command = [binary, "--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder]
        self.command += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]

    def start(self):
        import redis

        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        with redis.Redis.from_url(self.url) as client:
            for _ in range(600):
                try:
                    client.ping()
                    return
                except redis.ConnectionError:
                    time.sleep(0.05)
        pytest.fail("redis-server did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def redis_server(program, tmp_path_factory):
    server = RedisServer(program("redis-server"), str(tmp_path_factory.mktemp("redis")))
    server.start()
    yield server
    server.kill()

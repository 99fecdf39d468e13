"""Real coordinator and keeper processes, and a small agent that a test can hold mid-round."""

import asyncio
import json
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack, asynccontextmanager, suppress

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from fedmaas.client import Client
from fedmaas.learning.network import Network
from fedmaas.learning.policy import Actor, Policy
from fedmaas.privacy.masking import mask
from fedmaas.privacy.terms import vector_length
from fedmaas.rounds.link import Link
from fedmaas.rounds.messages import Roster, Upload
from fedmaas.rpc.certificates import Authority
from fedmaas.rpc.roles import Role
from fedmaas.run_settings import RunSettings
from fedmaas.v1.rounds_pb2 import RUN_KIND_POLICY
from tests.rpc.harness import eventually, in_background


def small(rounds, **more):
    """A run's settings, with few values for the keeper to noise."""
    return {"rounds": rounds, "learning.critic_layers": [4], **more}


def policy_file(fill):
    network = Network((2, 3))
    actor = Actor(network, np.full(network.length, fill, np.float32), "softmax")
    return Policy(actor, ("age", "satisfaction"), 0.1).to_bytes()


class Process:
    def __init__(self, folder, role, flags):
        self.folder, self.role, self.flags = folder, role, flags
        self.log = folder / "log"
        folder.mkdir()

    def start(self):
        """A restart keeps the address."""
        announced = self.folder / "announced.json"
        announced.unlink(missing_ok=True)
        flags = {"data-dir": self.folder, "announce": announced, **self.flags}
        command = [sys.executable, "-m", "fedmaas_cli", "serve", self.role]
        command += [f"--{name}={value}" for name, value in flags.items()]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(lambda: announced.exists() or self.process.poll() is not None)
        assert announced.exists(), self.log.read_text()
        bound = json.loads(announced.read_text())
        self.address = self.flags["listen"] = bound["address"]
        self.metrics_url = bound["metrics_url"]
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def metric(self, name):
        with urllib.request.urlopen(self.metrics_url) as page:
            families = text_string_to_metric_families(page.read().decode())
        return sum(s.value for family in families for s in family.samples if s.name == name)

    def ready(self):
        try:
            urllib.request.urlopen(self.metrics_url.replace("metrics", "readyz")).close()
        except urllib.error.HTTPError:
            return False
        return True


class Agent:
    """Consumers who upload masked zeros."""

    def __init__(self, name, simulated, consumers):
        self._name, self._simulated, self._consumers = name, simulated, consumers
        self.rounds, self.policies = [], []
        self.holding, self._released = threading.Event(), threading.Event()
        self._hold_at = None

    def hold_at(self, version):
        """Stop inside the round that would follow `version` applied ones, until `release`."""
        self.holding.clear()
        self._released.clear()
        self._hold_at = version

    def release(self):
        self._hold_at = None
        self._released.set()

    def roster(self):
        consumers = np.arange(self._consumers, dtype=np.uint32)
        return Roster(
            self._name, RUN_KIND_POLICY, self._simulated, consumers, RunSettings().columns
        )

    def contribute(self, assignment):
        terms, cohort = assignment.terms, assignment.task.cohort
        self.rounds.append((terms.run_id, terms.round))
        if terms.model_version == self._hold_at:
            self.holding.set()
            self._released.wait()
        vector, seals = mask(np.zeros(vector_length(terms.blocks), np.uint32), len(cohort), terms)
        return Upload(vector, cohort, seals)


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self._started = folder, 0
        authority = Authority.create(folder / "authority")
        self.certs = {role: authority.issue(folder / role, role) for role in Role}
        self.keeper = self._serve("keeper", {})

    def coordinator(self, **settings):
        flags = {"keepers": self.keeper.address, "rejoin_seconds": 0, **settings}
        return self._serve("coordinator", flags)

    def client(self, coordinator, role=Role.OPERATOR, **options):
        return self.enter_context(Client(coordinator.address, self.certs[role], **options))

    def agent(self, *coordinators, name="agent", simulated=True, consumers=30):
        """It dials them all, as it would in turn behind one address."""
        agent, links = Agent(name, simulated, consumers), self.enter_context(ExitStack())
        agent.leave = links.close

        def on_policy(*policy):
            agent.policies.append(policy)

        @asynccontextmanager
        async def linked(address):
            task = asyncio.create_task(
                Link(agent, address, self.certs[Role.AGENT], on_policy).run()
            )
            yield
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

        for coordinator in coordinators:
            links.enter_context(in_background(linked(coordinator.address)))
        self.callback(agent.release)
        return agent

    def _serve(self, role, flags):
        self._started += 1
        flags = {"listen": "127.0.0.1:0", "certs": self.certs[Role(role)], **flags}
        process = Process(self.folder / f"{role}-{self._started}", role, flags)
        self.callback(process.kill)
        return process.start()

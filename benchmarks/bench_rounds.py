"""What the transport costs: rounds whose participants compute nothing.

A round sends a model to each participant, gets as many floats back and adds them up. Participants
have a connection each and share ten processes, whose CPU time counts with the server's. fedmaas
runs under mutual TLS, and Flower's legacy stream in plaintext. Set FLOWER_PYTHON to an interpreter
that has `flwr` to include it.
"""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.client_processes import clients, report_cpu, time_rounds
from benchmarks.timing import duration, print_table
from fedmaas.rounds.link import Link
from fedmaas.rounds.messages import Assignment, Roster, Task, Upload
from fedmaas.rpc.certificates import Authority
from fedmaas.rpc.config import ServiceSettings
from fedmaas.rpc.process import reuse_large_buffers
from fedmaas.rpc.roles import Role
from fedmaas.rpc.server import serving
from fedmaas.v1.rounds_pb2 import RUN_KIND_POLICY, RoundTerms
from fedmaas_coordinator.hub import Hub

# Participants, floats, and rounds in each timed turn.
CASES = [(10, 138_000, 15), (256, 3_000, 2), (1_000, 3_000, 1)]
MOST_FOR_FLOWER = 256  # Its server has 1,000 threads, and each stream holds one.


@dataclass(frozen=True)
class Idle:
    name: str

    def roster(self) -> Roster:
        return Roster(self.name, RUN_KIND_POLICY, simulated=True, consumers=np.array([0]))

    def contribute(self, assignment: Assignment) -> Upload:
        return Upload(assignment.model["weights"], contributors=np.array([0]))


async def client(first: str, last: str, address: str, certs: str) -> None:
    links = [Link(Idle(f"agent-{n}"), address, Path(certs)) for n in range(int(first), int(last))]
    running = asyncio.gather(*(link.run() for link in links))
    await asyncio.to_thread(report_cpu)
    running.cancel()


async def ours(count: int, floats: int, rounds: int) -> list[float]:
    hub, model = Hub(), {"weights": np.random.default_rng(0).random(floats, np.float32)}
    participants = hub.participants(RUN_KIND_POLICY, 60, threading.Event())
    assignment = Assignment(RoundTerms(blocks=[{"length": floats}]), "{}", model, Task())

    def one_round() -> None:
        names, total = [r.name for r in participants.rosters()], np.zeros(floats, np.float32)
        for _, upload in participants.exchange(dict.fromkeys(names, assignment)):
            total += upload.vector
        assert abs(total[-1] / model["weights"][-1] - count) < 0.1

    with tempfile.TemporaryDirectory() as folder:
        authority = Authority.create(Path(folder))
        agent = authority.issue(Path(folder, "agent"), Role.AGENT)
        config = ServiceSettings(certs=authority.issue(Path(folder, "hub"), Role.COORDINATOR))
        async with serving(config, Role.COORDINATOR, hub.api) as server, asyncio.timeout(300):
            with clients("benchmarks.bench_rounds", count, server.address, agent) as processes:
                while len(participants.rosters()) < count:
                    await asyncio.sleep(0.1)
                return await asyncio.to_thread(time_rounds, one_round, rounds, processes)


def flower(python: str, *case: int) -> list[float]:
    command = [python, "-m", "benchmarks.flower_stream", *map(str, case)]
    return [float(word) for word in subprocess.check_output(command).split()]


def row(case: tuple[int, int, int]) -> list[str]:
    cpu, wall = asyncio.run(ours(*case))
    cells = [f"{case[0]:,} x {case[1]:,}", duration(cpu), duration(wall)]
    if case[0] > MOST_FOR_FLOWER or not (python := os.environ.get("FLOWER_PYTHON")):
        return [*cells, "not run", "", ""]
    their_cpu, their_wall = flower(python, *case)
    return [*cells, duration(their_cpu), duration(their_wall), f"{cpu / their_cpu:.2f}"]


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8_192), most))
    print_table(
        "A round of participants that compute nothing",
        ["Participants x floats", "CPU", "Wall", "Flower's CPU", "Flower's wall", "CPU ratio"],
        map(row, CASES),
    )


if __name__ == "__main__":
    reuse_large_buffers()  # As `fedmaas serve` does.
    if sys.argv[1:2] == ["client"]:
        asyncio.run(client(*sys.argv[2:]))
    else:
        main()

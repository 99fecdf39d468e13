"""Flower's side of `bench_rounds`. Flower's pins conflict with ours, so it has its own Python."""

import logging
import os
import socket
import sys
import threading

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
os.environ |= {"no_grpc_proxy": "127.0.0.1"}

import numpy as np
from flwr.client import NumPyClient, start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import Server, SimpleClientManager
from flwr.server.strategy import FedAvg
from flwr.server.superlink.fleet.grpc_bidi.grpc_server import start_grpc_server

from benchmarks.client_processes import clients, report_cpu, time_rounds


class Idle(NumPyClient):
    def fit(self, parameters, config):
        return parameters, 1, {}


def client(first: str, last: str, address: str) -> None:
    for _ in range(int(first), int(last)):
        options = {"server_address": address, "client": Idle().to_client(), "insecure": True}
        threading.Thread(target=start_client, kwargs=options, daemon=True).start()
    report_cpu()


def main(count: int, floats: int, rounds: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    connected = SimpleClientManager()
    listener = start_grpc_server(connected, address)
    server = Server(client_manager=connected, strategy=FedAvg())
    server.parameters = ndarrays_to_parameters([np.random.default_rng(0).random(floats, "f4")])

    def one_round() -> None:
        server.parameters, _, (results, _) = server.fit_round(1, timeout=None)
        assert len(results) == count

    with clients("benchmarks.flower_stream", count, address) as processes:
        if not connected.wait_for(count, timeout=120):
            sys.exit("Flower's clients did not connect")
        print(*time_rounds(one_round, rounds, processes))
        server.disconnect_all_clients(timeout=10)
    listener.stop(1).wait()


if __name__ == "__main__":
    logging.getLogger("flwr").setLevel(logging.ERROR)
    if sys.argv[1] == "client":
        client(*sys.argv[2:])
    else:
        main(*map(int, sys.argv[1:]))

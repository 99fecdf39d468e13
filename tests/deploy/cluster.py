"""A deployment in namespaces of its own, on the cluster that a context names."""

import json
import re
import secrets
import subprocess
import time
from contextlib import contextmanager

import pytest

from fedmaas import Client
from fedmaas.errors import Unavailable
from fedmaas.v1.rounds_pb2 import RUN_KIND_POLICY
from tests.deploy.sources import IMAGE, documented, overlay_on

PATIENCE = 900

_LEDGER = """
import json, sqlite3
ledger = sqlite3.connect("file:/data/simulated-ledger.sqlite?mode=ro", uri=True)
rows = ledger.execute("SELECT consumer, rho, rounds FROM budgets")
print(json.dumps({row[0]: row[1:] for row in rows}))
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail("the cluster never got there")
        time.sleep(2)
    return result


class Cluster:
    def __init__(self, context, overlay, image, folder):
        self.context, self.image, self.folder = context, image, folder
        self.namespace = f"fedmaas-test-{secrets.token_hex(3)}"
        self.callers = f"{self.namespace}-caller"
        self.command = ["kubectl", f"--context={context}", f"--namespace={self.namespace}"]
        self.since = time.time()
        name, _, tag = image.rpartition(":")
        # Slower rounds leave time for every disturbance before the run ends.
        slower = {"op": "add", "path": "/spec/template/spec/containers/0/args/-"}
        slower["value"] = "--set=round_interval=5"
        self.overlay = overlay_on(
            overlay,
            folder,
            namespace=self.namespace,
            images=[{"name": IMAGE.split(":")[0], "newName": name, "newTag": tag}],
            patches=[
                {
                    "target": {"kind": "StatefulSet", "name": "simulation"},
                    "patch": json.dumps([slower]),
                }
            ],
        )

    def kubectl(self, *arguments):
        done = subprocess.run([*self.command, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, what):
        return json.loads(self.kubectl("get", what, "--output=json"))

    def apply(self):
        self.kubectl("apply", "--warnings-as-errors", "--kustomize", self.overlay)

    def settle(self):
        """Wait until every workload has all its pods, current and ready."""

        def settled(workload):
            status, wanted = workload["status"], workload["spec"]["replicas"]
            counts = {status.get(n, 0) for n in ("replicas", "readyReplicas", "updatedReplicas")}
            current = status.get("observedGeneration") == workload["metadata"]["generation"]
            return current and counts == {wanted}

        until(lambda: all(map(settled, self.get("deployments,statefulsets")["items"])))

    def follow(self, heading, block=0):
        """Run commands from the manual, on this deployment in place of the usual one."""
        script = documented(heading)[block].replace("-n fedmaas ", f"-n {self.namespace} ")
        script = script.replace("coordinator.fedmaas", f"coordinator.{self.namespace}")
        script = script.replace("analytics", self.callers).replace(IMAGE, self.image)
        pinned = 'context=$1; kubectl() { command kubectl --context="$context" "$@"; }\n'
        command = ["bash", "-euo", "pipefail", "-c", pinned + script, "bash", self.context]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def forwarded(self, target, port):
        command = [*self.command, "port-forward", "--address=127.0.0.1", target, f":{port}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, text=True, **pipes) as process:
            try:
                if not (address := re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())):
                    raise Unavailable(f"cannot forward to {target}")
                yield address[0]
            finally:
                process.kill()

    def runs(self):
        """By kind. A forwarded port goes with its pod, so each call has its own."""

        def attempt():
            try:
                with (
                    self.forwarded("service/coordinator", 7400) as address,
                    Client(address, self.folder / "certs", patience=0) as client,
                ):
                    return {run.kind: run for run in client.list_runs()}
            except Unavailable:
                return None

        return until(attempt)

    def policy_run(self):
        return until(lambda: self.runs().get(RUN_KIND_POLICY))

    def ledger(self, pod):
        """The rho and the uploads charged to each of an agent's consumers."""
        return json.loads(self.kubectl("exec", pod, "--", "python", "-c", _LEDGER))

    def remove(self):
        namespaces = (self.namespace, self.callers)
        self.kubectl("delete", "namespace", *namespaces, "--ignore-not-found", "--wait=false")

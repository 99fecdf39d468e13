"""`make cluster-test`: one deployment, put through these tests in their order."""

import json
import os
import re
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from fedmaas.privacy.accounting import epsilon_for
from fedmaas.settings import read_file
from fedmaas.tables import Number, read_table
from fedmaas.v1.coordinator_pb2 import RUN_STATE_FINISHED
from fedmaas.v1.rounds_pb2 import RUN_KIND_FORECAST
from fedmaas_simulation import simulate
from tests.deploy.cluster import Cluster, until
from tests.deploy.prometheus import ask, empty_panels

pytestmark = pytest.mark.timeout(3_600)
CALLING = "Calling the coordinator from another pod"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    context, overlay, image = (os.environ[f"CLUSTER_{n}"] for n in ("CONTEXT", "OVERLAY", "IMAGE"))
    assert context, "name the cluster: make cluster-test CONTEXT=NAME"
    cluster = Cluster(context, Path(overlay).resolve(), image, tmp_path_factory.mktemp("cluster"))
    try:
        cluster.apply()
        yield cluster
        print("\n" + cluster.kubectl("get", "pods"))
    finally:
        cluster.remove()


@contextmanager
def losing_nothing(cluster):
    """What the block does happens mid-run, and the run then goes on from where it was."""

    def identities():
        return cluster.get("configmap/keepers")["data"], cluster.get("secrets")["items"]

    before, kept, spent = cluster.policy_run(), identities(), cluster.ledger("agent-0")
    yield
    cluster.settle()
    after, ledger = cluster.policy_run(), cluster.ledger("agent-0")
    assert (after.id, identities()) == (before.id, kept)
    assert after.report_count >= before.report_count
    assert all(ledger[consumer] >= charged for consumer, charged in spent.items())
    assert not after.HasField("end_time"), "the run ended too soon for this to test anything"
    until(lambda: cluster.policy_run().report_count > after.report_count)
    print(f"rounds {before.report_count} to {after.report_count}", end=" ")


def test_one_apply_gives_ready_pods_and_a_run(cluster):
    cluster.settle()
    cluster.follow(CALLING, 1)
    until(lambda: cluster.policy_run().report_count)
    pods = cluster.get("pods")["items"]
    assert not any(c["restartCount"] for pod in pods for c in pod["status"]["containerStatuses"])


def test_applying_again_changes_no_secret(cluster):
    with losing_nothing(cluster):
        cluster.kubectl("delete", "job/secrets", "--ignore-not-found")
        cluster.apply()
        cluster.kubectl("wait", "--for=condition=Complete", "job/secrets", "--timeout=10m")


@pytest.mark.parametrize("name", ["coordinator", "agent", "keeper", "redis"])
def test_deleting_a_pod_loses_nothing(cluster, name):
    pod = cluster.kubectl("get", "pods", f"--selector=app.kubernetes.io/name={name}", "-o=name")
    with losing_nothing(cluster):
        cluster.kubectl("delete", pod.split()[0])


def test_a_rolling_restart_loses_nothing(cluster):
    with losing_nothing(cluster):
        cluster.kubectl("rollout", "restart", "deployments,statefulsets")


def test_scaling_refills_no_budget_and_puts_new_pods_to_work(cluster):
    agents, schedulers = (
        cluster.get(what)["spec"]["replicas"] for what in ("statefulset/agent", "deploy/scheduler")
    )
    last = f"agent-{agents - 1}"
    spent = cluster.ledger(last)
    with losing_nothing(cluster):
        cluster.kubectl("scale", "deployment/scheduler", f"--replicas={schedulers + 1}")
        cluster.kubectl("scale", "statefulset/agent", f"--replicas={agents - 1}")
        cluster.kubectl("wait", "--for=delete", f"pod/{last}", "--timeout=5m")
        cluster.kubectl("scale", "statefulset/agent", f"--replicas={agents + 1}")
    ledger = cluster.ledger(last)
    assert spent
    assert all(ledger[consumer] >= charged for consumer, charged in spent.items())
    until(lambda: cluster.ledger(f"agent-{agents}"))

    def has_planned(pod):
        with (
            cluster.forwarded(pod, 9400) as address,
            urllib.request.urlopen(f"http://{address}/metrics") as page,
        ):
            return re.search(rb'rpc_seconds_count{method="\w+/Plan"} [1-9]', page.read())

    pods = cluster.kubectl("get", "pods", "--selector=app.kubernetes.io/name=scheduler", "-o=name")
    assert len(pods.split()) == schedulers + 1
    until(lambda: all(map(has_planned, pods.split())))


def test_a_pod_in_another_namespace_calls_the_coordinator_as_documented(cluster):
    assert cluster.policy_run().id in cluster.follow(CALLING)


def test_both_runs_finish_whole(cluster):
    until(lambda: all(run.HasField("end_time") for run in cluster.runs().values()))
    runs = cluster.runs()
    assert [run.state for run in runs.values()] == [RUN_STATE_FINISHED] * 2
    forecast = runs[RUN_KIND_FORECAST]
    assert forecast.report_count == json.loads(forecast.settings)["rounds"]

    until(lambda: "the report is written" in cluster.kubectl("logs", "simulation-0"))
    cluster.follow("Fetching the report")
    [report] = cluster.folder.glob("runs/*/report.html")
    settings = read_file(report.with_name("config.toml"))
    columns = {name: Number(name) for name in ("round", "cohort", "epsilon")}
    metrics = read_table(report.with_name("metrics.csv"), columns)
    assert metrics["round"].tolist() == list(range(1, settings["rounds"] + 1))

    agents = range(cluster.get("statefulset/agent")["spec"]["replicas"])
    charges = [each for agent in agents for each in cluster.ledger(f"agent-{agent}").values()]
    assert sum(uploads for _, uploads in charges) >= metrics["cohort"].sum()
    most = epsilon_for(max(rho for rho, _ in charges), settings["privacy.delta"])
    assert most <= metrics["epsilon"][-1] + 1e-9 <= settings["privacy.epsilon"] + 2e-9
    print(
        f"epsilon {most:.3f}, forecast error {forecast.latest_report.figures['loss']:.3f}", end=" "
    )


def test_prometheus_finds_every_pod_and_every_panel_has_data(cluster):
    pods = cluster.get("pods")["items"]
    running = {pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == "Running"}
    with cluster.forwarded("service/prometheus", 9090) as address:

        def answering():
            series = ask(address, "query", query="up == 1")["result"]
            return {each["metric"]["pod"] for each in series}

        until(lambda: answering() == running)
        until(lambda: ask(address, "query", query="fedmaas_forecast_relative_error")["result"])
        assert empty_panels(address, cluster.namespace, cluster.since, "20s", 5) == []
        assert [
            each for each in ask(address, "alerts")["alerts"] if each["state"] == "firing"
        ] == []
        print(f"{len(running)} pods", end=" ")


def test_profit_is_in_the_range_of_embedded_runs(cluster, tmp_path):
    [summary] = cluster.folder.glob("runs/*/summary.json")
    profit = json.loads(summary.read_text())["policies"]["learned"]["profit"]
    settings = read_file(summary.with_name("config.toml")) | {"round_interval": 0}
    embedded = [
        simulate(settings, out=tmp_path / str(run)).summary["policies"]["learned"]["profit"]
        for run in range(3)
    ]
    print(f"profit {profit:.1f}, embedded {[round(each, 1) for each in embedded]}", end=" ")
    # The noise is never seeded, and three runs do not span all that it can do.
    assert 0.97 * min(embedded) <= profit <= 1.03 * max(embedded)

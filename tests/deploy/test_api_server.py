"""The manifests and the jobs, against a real Kubernetes API server on loopback. No pod runs."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from fedmaas.rpc.certificates import Authority, expiry, require_usable
from fedmaas.rpc.roles import Role
from fedmaas.rpc.tls import Credentials
from fedmaas_keeper.keeper import Keeper
from fedmaas_simulation.cluster.credentials import CERTIFICATES
from tests.deploy.sources import DEPLOY, OVERLAYS, documented, overlay_on, render


class ApiServer:
    def __init__(self, folder, program, spawn, free_port):
        self.folder, self.port, self.program = folder, free_port(), program("kubectl")
        tls = Authority.create(folder / "ca").issue(folder / "tls", Role.APP, hosts=["127.0.0.1"])
        self.token = secrets.token_hex()
        (folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        settings = {
            "etcd": {
                "data-dir": folder / "etcd",
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peers,
            },
            "kube-apiserver": {
                "etcd-servers": etcd,
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "endpoint-reconciler-type": "none",
                "secure-port": self.port,
                "tls-cert-file": tls / "tls.crt",
                "tls-private-key-file": tls / "tls.key",
                "token-auth-file": folder / "tokens",
                "authorization-mode": "RBAC",
                "service-account-key-file": tls / "tls.crt",
                "service-account-signing-key-file": tls / "tls.key",
                "service-account-issuer": "https://kubernetes.default.svc",
            },
        }
        started = [
            spawn(name, program(name), *(f"--{flag}={value}" for flag, value in values.items()))
            for name, values in settings.items()
        ]
        while self.call("get", "--raw=/readyz").returncode:
            assert all(process.poll() is None for process in started)
            time.sleep(1)

    def call(self, *arguments, **options):
        command = [self.program, f"--kubeconfig={os.devnull}", f"--token={self.token}"]
        command += [f"--server=https://127.0.0.1:{self.port}", f"--cache-dir={self.folder}/cache"]
        command += [f"--certificate-authority={self.folder}/ca/ca.crt", "--warnings-as-errors"]
        return subprocess.run([*command, *arguments], capture_output=True, text=True, **options)

    def kubectl(self, *arguments, **options):
        done = self.call(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def secrets(self):
        items = json.loads(self.kubectl("-n", "fedmaas", "get", "secrets", "-o", "json"))["items"]
        return {
            each["metadata"]["name"]: {key: b64decode(text) for key, text in each["data"].items()}
            for each in items
        }

    def job(self, account, *arguments):
        """Run `fedmaas cluster` with the rights of a service account."""
        folder = self.folder / account
        folder.mkdir(exist_ok=True)
        (folder / "token").write_text(self.kubectl("-n", "fedmaas", "create", "token", account))
        (folder / "namespace").write_text("fedmaas")
        shutil.copy(self.folder / "ca/ca.crt", folder)
        pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.port)}
        command = [sys.executable, "-m", "fedmaas_cli", "cluster", *arguments, "--account", folder]
        return subprocess.run(command, env=os.environ | pod, capture_output=True, text=True)


@pytest.fixture(scope="module")
def server(tmp_path_factory, program, spawn, free_port):
    server = ApiServer(tmp_path_factory.mktemp("kubernetes"), program, spawn, free_port)
    server.kubectl("apply", "-k", DEPLOY)  # Each call fails on a warning.
    return server


@pytest.fixture
def made(server):
    server.kubectl("-n", "fedmaas", "delete", "secrets", "--all", "--wait=false")
    assert server.job("secrets", "secrets").returncode == 0
    return server.secrets()


def unpack(files, folder):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("overlay", OVERLAYS[1:])
def test_an_overlay_applies_without_a_warning(server, overlay, tmp_path):
    name = f"only-{(DEPLOY / overlay).name}"
    server.kubectl(
        "apply", "--server-side", "-k", overlay_on(DEPLOY / overlay, tmp_path, namespace=name)
    )


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"hostNetwork": True}, "PodSecurity"), ({"hostNetwrok": True}, "unknown field")],
)
def test_the_server_would_object_to_a_bad_manifest(server, change, complaint):
    scheduler = render(server.program, DEPLOY)["Deployment", "scheduler"]
    scheduler["spec"]["template"]["spec"] |= change
    done = server.call("apply", "--dry-run=server", "-f", "-", input=json.dumps(scheduler))
    assert done.returncode
    assert complaint in done.stderr


def test_the_documented_overlay_brings_its_own_redis_prometheus_and_keeper(server, tmp_path):
    shutil.copytree(DEPLOY, tmp_path / "deploy")
    [text] = documented("Your own overlay")
    folder = unpack({"kustomization.yaml": text.encode()}, tmp_path / "deploy/overlays/mine")
    objects = render(server.program, folder)
    assert not {name for _, name in objects} & {"redis", "prometheus", "keeper"}
    assert "localhost" not in str([each.get("spec") for each in objects.values()])
    # Prometheus's operator defines these two kinds.
    del objects["PodMonitor", "fedmaas"], objects["PrometheusRule", "fedmaas"]
    text = yaml.safe_dump_all(objects.values()).replace(": fedmaas\n", ": mine\n")
    server.kubectl("apply", "--server-side", "-f", "-", input=text)


def test_the_job_makes_usable_secrets_and_running_it_again_changes_none(server, made, tmp_path):
    for name, (role, _) in CERTIFICATES.items():
        require_usable(Credentials(unpack(made[name], tmp_path / name)).folder, role)
        assert made[name]["ca.crt"] == made["authority"]["ca.crt"]
    assert made["store"]["password"] in made["store"]["url"]
    again = server.job("secrets", "secrets")
    assert (again.returncode, again.stdout) == (0, "")
    assert server.secrets() == made


def test_the_job_renews_and_replaces_certificates_but_makes_no_second_authority(
    server, made, tmp_path
):
    keeper = unpack(made["keeper-tls"], tmp_path / "keeper")
    Authority(unpack(made["authority"], tmp_path / "authority")).renew(keeper, days=5)
    patch = {"data": {"tls.crt": b64encode((keeper / "tls.crt").read_bytes()).decode()}}
    server.kubectl("-n", "fedmaas", "patch", "secret", "keeper-tls", "-p", json.dumps(patch))
    server.kubectl("-n", "fedmaas", "delete", "secret", "app-tls")
    assert server.job("secrets", "secrets").stdout == "Renewed keeper-tls.\nMade app-tls.\n"
    now = server.secrets()
    assert expiry(now["keeper-tls"]["tls.crt"]) > datetime.now(UTC) + timedelta(days=300)
    assert now["keeper-tls"]["tls.key"] == made["keeper-tls"]["tls.key"]
    assert now["app-tls"]["ca.crt"] == made["authority"]["ca.crt"]

    server.kubectl("-n", "fedmaas", "delete", "secret", "authority")
    assert server.job("secrets", "secrets").returncode == 0
    server.kubectl("-n", "fedmaas", "delete", "secret", "app-tls")
    assert "restore it" in server.job("secrets", "secrets").stderr
    assert server.secrets().keys() == made.keys() - {"authority", "app-tls"}


def test_only_the_keeper_publishes_its_key_and_applying_again_keeps_it(server, tmp_path):
    refused = server.job("coordinator", "publish-key", "--data-dir", tmp_path / "forged")
    assert "forbidden" in refused.stderr
    assert server.job("keeper", "publish-key", "--data-dir", tmp_path).returncode == 0
    server.kubectl("apply", "-k", DEPLOY)
    keepers = json.loads(server.kubectl("-n", "fedmaas", "get", "configmap/keepers", "-o", "json"))
    keeper = Keeper(tmp_path)
    assert keepers["data"]["public-keys"] == keeper.public_key().hex()
    keeper.close()
    assert "forbidden" in server.job("keeper", "secrets").stderr

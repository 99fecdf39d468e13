"""The manifests, dashboards and documented commands, as the tests read them."""

import json
import os
import re
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DASHBOARDS = DEPLOY / "components/dashboards"
IMAGE = "localhost/fedmaas:0.1.0"
SIMULATIONS = [".", "overlays/laptop", "overlays/large"]
OVERLAYS = [*SIMULATIONS, "overlays/pilot", "overlays/keeper"]


def render(kubectl, folder):
    """The objects by kind and name, without the hash that ends a generated name."""
    done = subprocess.run([kubectl, "kustomize", folder], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return {
        (each["kind"], re.sub(r"-[a-z2-9]{10}$", "", each["metadata"]["name"])): each
        for each in yaml.safe_load_all(done.stdout)
    }


def overlay_on(base, folder, **fields):
    kustomization = {"resources": [os.path.relpath(base, folder)], **fields}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return folder


def documented(heading):
    """The code blocks under a heading of the manual."""
    section = (ROOT / "docs/deploy.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.DOTALL | re.MULTILINE)


def panel_queries():
    for path in sorted(DASHBOARDS.glob("*.json")):
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                yield f"{path.stem}: {panel['title']}: {target['refId']}", target["expr"]

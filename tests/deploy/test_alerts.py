import subprocess
from pathlib import Path

import yaml

from tests.deploy.sources import DEPLOY

ALERTS = yaml.safe_load((DEPLOY / "components/monitoring/alerts.yml").read_text())
CASES = Path(__file__).with_name("alert_cases.yml")


def test_each_alert_fires_when_it_should_and_not_before(program):
    done = subprocess.run([program("promtool"), "test", "rules", CASES], capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    for rule in ALERTS["groups"][0]["rules"]:
        assert rule.get("alert", "") in CASES.read_text()


def test_the_operators_rule_has_the_same_alerts():
    rule = yaml.safe_load((DEPLOY / "components/prometheus-operator/rule.yaml").read_text())
    assert rule["spec"] == ALERTS, "run `make dashboards`"

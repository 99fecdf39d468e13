import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.simulation.rig import SMALL, flags

ROOT = Path(__file__).parents[1]


def wheel(folder):
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT]
    subprocess.run(command, check=True)
    return next(folder.glob("fedmaas-*.whl"))


def test_the_wheel_has_the_bundled_cities_and_no_generic_name(tmp_path):
    names = zipfile.ZipFile(wheel(tmp_path)).namelist()
    assert all(name.startswith("fedmaas") for name in names)
    assert any("manhattan/links.csv" in name for name in names)
    assert any(name.endswith("base.html") for name in names)


@pytest.mark.long
@pytest.mark.timeout(1_200)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_new_venv_outside_the_checkout_can_simulate(tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    package = wheel(tmp_path) if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", package], check=True)
    command = [tmp_path / "venv/bin/fedmaas", "simulate", *flags(SMALL), "--out", "run"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "run/report.html").exists()

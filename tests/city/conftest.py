import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest

from fedmaas.city.building.assumptions import assume
from fedmaas.city.building.build import Sources, build_city
from fedmaas.planning.planner import Planner


@pytest.fixture
def build():
    """Builds a city, and keeps what was said in `build.notes`."""

    def run(changes=None, **sources):
        lines = []
        city = build_city("test", Sources(**sources), assume(changes), lines.append)
        run.notes = "\n".join(lines)
        return city

    return run


@pytest.fixture
def write(tmp_path):
    def save(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.fixture
def zones(write):
    """Four squares of about a kilometre in a row, 001 to 004, on the equator."""
    features = [
        {
            "type": "Feature",
            "properties": {"id": f"00{i + 1}", "name": f"Square {i + 1}"},
            "geometry": {
                "type": "Polygon",
                "coordinates": [
                    [[(i + x) / 100, y / 100] for x, y in ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))]
                ],
            },
        }
        for i in range(4)
    ]
    return write("zones.geojson", json.dumps({"type": "FeatureCollection", "features": features}))


@pytest.fixture(scope="session")
def journey():
    def plan(city, origin, destination, weights=(1, 0, 0)):
        network = city.network()
        ends = network.index_of([origin, destination])
        planned = Planner(network).plan(ends[:1], ends[1:], np.array([weights], float))
        links = planned.links_of(0)
        time, _, price = network.attributes[links].sum(axis=0)
        providers = (network.providers[provider] for provider in network.provider[links])
        modes = [mode for mode, _ in itertools.groupby(providers)]
        seats = network.capacity[links].min(initial=10**9)
        return SimpleNamespace(time=time, price=price, modes=modes, seats=seats)

    return plan

"""Asks a Prometheus what Grafana would."""

import json
import math
import time
import urllib.parse
import urllib.request

from tests.deploy.sources import panel_queries


def ask(address, path, **parameters):
    url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
    with urllib.request.urlopen(url, timeout=60) as response:
        return json.load(response)["data"]


def empty_panels(address, namespace, since, rate_interval, step):
    """The queries that would draw nothing."""
    end = time.time()
    start = end - (end - since) // step * step  # So that the last point is the present.

    def draws(query):
        query = query.replace("$namespace", namespace).replace("$__rate_interval", rate_interval)
        series = ask(address, "query_range", query=query, start=start, end=end + 0.01, step=step)
        values = (value for each in series["result"] for _, value in each["values"])
        return any(math.isfinite(float(value)) for value in values)

    return [name for name, query in panel_queries() if not draws(query)]

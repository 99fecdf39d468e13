"""What the scheduler shows of its work. Nothing here tells one request from another."""

import time
from collections.abc import Callable

from prometheus_client import Counter, Gauge, Histogram

from fedmaas.planning.plans import Plan, Reason

SOLVER_SECONDS = Histogram(
    "fedmaas_solver_seconds",
    "Time taken to plan a call or a live batch, by the furthest path that the solver took.",
    ["path"],
    buckets=(0.0001, 0.0005, 0.0025, 0.01, 0.05, 0.25, 1, 5, 20),
)
BOOKINGS = Counter("fedmaas_bookings", "Live requests answered, by outcome.", ["outcome"])
CONFLICTS = Counter("fedmaas_booking_conflicts", "Live batches planned again on the seats left.")
WAITING = Gauge("fedmaas_bookings_waiting", "Live requests in the queue.")

_SECONDS = {path: SOLVER_SECONDS.labels(path) for path in ("shortest", "contended", "time_limit")}
OUTCOMES = {
    reason: BOOKINGS.labels(reason.name.lower() if reason else "served") for reason in Reason
}


def measured(solve: Callable[[], Plan]) -> Plan:
    start = time.perf_counter()
    plan = solve()
    path = "time_limit" if plan.timed_out else "contended" if plan.contended else "shortest"
    _SECONDS[path].observe(time.perf_counter() - start)
    return plan

"""A batch whose shortest paths do not fit: serve the most requests, then at the least cost."""

import math

import numpy as np

from fedmaas.arrays import Floats
from fedmaas.errors import FedmaasError
from fedmaas.planning.contest import Contest, Paths
from fedmaas.planning.finish import finish
from fedmaas.planning.highs import Stopped
from fedmaas.planning.limits import Limits
from fedmaas.planning.master import WHOLE, Master
from fedmaas.planning.negotiation import negotiate
from fedmaas.planning.standing import Relaxation, Standing

MARGINS = (0.02, 0.08, 0.3, 1.2, 5.0, math.inf)
"""The finish widens through these, in typical links. A narrow one is quick and often enough."""
LARGEST_PENALTY = 1e18


def settle(contest: Contest, shortest: Paths, limits: Limits, started: float) -> Standing:
    """Close the gap, or narrow it until a limit is reached."""
    standing = Standing(contest, shortest, limits, started)
    tolls, promising = negotiate(standing, shortest)
    if standing.gap and not standing.overdue:
        master = Master(contest, tolls, standing.penalty)
        for paths in (shortest, standing.best, *promising):
            master.add(paths)
        try:
            _solve(standing, master)
        except Stopped:
            standing.offer(master.likeliest_paths())
    _check(contest, standing.best)
    return standing


def _solve(standing: Standing, master: Master) -> None:
    while standing.gap:
        relaxation = _serve_most(standing, master)
        standing.offer(master.likeliest_paths())
        if standing.gap:
            _dive(standing, master)
        _widen(standing, relaxation)
        if standing.served < standing.most:  # So many fit only in fractions.
            standing.most -= 1
        elif standing.gap:
            raise Stopped


def _generate(standing: Standing, master: Master) -> tuple[Floats, Relaxation]:
    """Column generation: add each request's cheapest path at the tolls, until none improves."""
    while True:
        tolls, limits = master.solve(standing.deadline)
        relaxation = standing.bound_cost(tolls, limits)
        if not master.add(relaxation.paths):
            return tolls, relaxation


def _serve_most(standing: Standing, master: Master) -> Relaxation:
    """Solve the linear relaxation for the largest whole number of requests that it can serve."""
    while True:
        tolls, relaxation = _generate(standing, master)
        served = standing.n - master.unserved
        if served < standing.n - WHOLE:
            standing.bound_count(tolls)
        if served > standing.most + WHOLE:
            master.leave_unserved(standing.n - standing.most)
        elif served > standing.most - WHOLE:
            return relaxation
        elif standing.penalty < LARGEST_PENALTY:
            standing.penalty *= 10
            master.set_penalty(standing.penalty)
        else:
            raise Stopped


def _dive(standing: Standing, master: Master) -> None:
    """Round one split request at a time, and let the others adapt."""
    required = []
    while (path := master.largest_split()) is not None:
        master.require(path, 1)
        required.append(path)
        _generate(standing, master)
    standing.offer(master.likeliest_paths())
    for path in required:
        master.require(path, 0)


def _widen(standing: Standing, relaxation: Relaxation) -> None:
    """Find the best plan that serves `standing.most`, if there is one."""
    most = standing.most
    for margin in MARGINS:
        if not standing.gap:
            return
        if standing.served == most:
            margin = min(margin, standing.cost - relaxation.floors[most])
        found = finish(standing.contest, relaxation, most, margin, standing.deadline)
        if found.flows is not None:
            standing.offer(found.flows)
        standing.floors[most] = max(standing.floors[most], found.bound)
        if not found.complete:
            raise Stopped


def _check(contest: Contest, paths: Paths) -> None:
    """Equations 3 and 4, checked apart from the code that made the plan."""
    served, links = paths.present, paths.links
    heads = contest.backward.tails[links]
    reached = np.roll(heads, 1)
    reached[paths.offsets[:-1][served]] = contest.origins[served]
    if not (
        (contest.graph.tails[links] == reached).all()
        and (heads[paths.offsets[1:][served] - 1] == contest.destinations[served]).all()
        and (np.bincount(links, minlength=len(contest.capacity)) <= contest.capacity).all()
    ):
        raise FedmaasError("the planner made a plan that does not fit: please report the input")

"""A batch whose shortest paths do not fit: serve the most requests, then at the least cost.

Column generation solves the linear relaxation, with tolls on full links as its duals. Bounds
come from shortest paths under those tolls, so they hold whatever the solver's tolerances.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fedmaas.arrays import Floats
from fedmaas.planning.contest import Contest, Paths, price, reseat, with_own_guides
from fedmaas.planning.finish import Relaxation, finish
from fedmaas.planning.highs import Stopped
from fedmaas.planning.master import Master

EXACT = 1e-9
"""A gap below this is rounding."""
WHOLE = 1e-6
PENALTY = 100
"""What refusing a request costs at first, in dearest journeys. Exactness does not rest on it."""
MARGINS = (0.02, 0.08, 0.3, 1.2, 5.0, math.inf)
"""The finish widens through these, in typical links. A narrow one is quick and often enough."""


class Outcome(NamedTuple):
    paths: Paths
    gap: float
    serves_most: bool
    stopped: bool


def settle(contest: Contest, shortest: Paths, gap: float, deadline: float) -> Outcome:
    """The best plan, or one within `gap` of its cost, or the best found by the deadline."""
    solver = _Solver(with_own_guides(contest), shortest, max(gap, EXACT), deadline)
    with suppress(Stopped):
        solver.solve()
    if not solver.done:
        solver.offer(solver.master.whole_paths())
    proven = solver.gap if solver.gap > EXACT else 0.0
    return Outcome(solver.best, proven, solver.served == solver.most, not solver.done)


class _Solver:
    """Closes the gap between the best plan so far and what has been proven of any plan."""

    def __init__(
        self, contest: Contest, shortest: Paths, tolerance: float, deadline: float
    ) -> None:
        self.contest, self.tolerance, self.deadline = contest, tolerance, deadline
        self.n = self.most = len(contest.origins)
        alone = shortest.costs(contest)
        self.floors = np.append(0, np.sort(alone).cumsum())
        """(n + 1,) a lower bound on the cost of serving each number of requests."""
        self.best, self.served, self.cost = Paths(0 * shortest.offsets, shortest.links[:0]), 0, 0.0
        self.offer(self.best)
        self.master = Master(contest, PENALTY * (1 + alone.max()))
        self.master.add(shortest)
        self.master.add(self.best)

    def solve(self) -> None:
        relaxation = self.relax()
        if self.master.unserved > WHOLE:
            self.bound_the_count()
        while not self.done:
            if abs(self.master.unserved - (self.n - self.most)) > WHOLE:
                self.master.count_only(False)
                self.master.leave_unserved(self.n - self.most, self.n - self.most)
                relaxation = self.relax()
            self.dive()
            relaxation = relaxation._replace(
                served=self.most, bound=self.bounds(relaxation)[self.most]
            )
            if not self.prove(relaxation):
                self.most -= 1

    @property
    def gap(self) -> float:
        excess = self.cost - self.floors[self.served] - 1e-9
        return max(1 - self.served / self.most, float(excess / self.cost) if excess > 0 else 0.0)

    @property
    def done(self) -> bool:
        return self.served == self.most and self.gap <= self.tolerance

    def offer(self, held: Paths) -> None:
        """Complete and tidy a plan, and keep it if it is the best so far."""
        paths = reseat(self.contest, held)
        served, cost = int(paths.present.sum()), float(paths.costs(self.contest).sum())
        if (-served, cost) < (-self.served, self.cost):
            self.best, self.served, self.cost = paths, served, cost

    def generate(self, contest: Contest) -> Relaxation:
        while True:
            tolls, limits = self.master.solve(self.deadline)
            least, paths = price(contest, tolls, limits)
            relaxation = Relaxation(0, tolls, least, 0)
            np.maximum(self.floors, self.bounds(relaxation), out=self.floors)
            if not self.master.add(paths):
                return relaxation

    def relax(self) -> Relaxation:
        return self.generate(self.contest)

    def bounds(self, relaxation: Relaxation) -> Floats:
        tolls = np.where(self.contest.capacity > 0, relaxation.tolls, 0)
        return np.append(0, np.sort(relaxation.least).cumsum()) - tolls @ self.contest.capacity

    def bound_the_count(self) -> None:
        contest = self.contest
        free = contest._replace(weights=0 * contest.weights, own_guides=contest.own_guides[:0])
        self.master.count_only(True)
        self.most = int((self.bounds(self.generate(free)) <= WHOLE).nonzero()[0][-1])
        self.master.count_only(False)
        self.master.unserved = -1

    def dive(self) -> None:
        master, fixed = self.master, np.zeros(0, np.int64)
        master.leave_unserved(self.n - self.most, self.n)
        while len(split := (abs(master.shares - 0.5) < 0.5 - WHOLE).nonzero()[0]):
            fixed = np.append(fixed, split[master.shares[split].argmax()])
            master.insist_on(fixed[-1:])
            self.relax()
        self.offer(master.whole_paths())
        master.insist_on(fixed, 0.0)
        master.unserved = -1

    def prove(self, relaxation: Relaxation) -> bool:
        """Find the best plan that serves `most`. False if there is none."""
        for margin in MARGINS:
            if self.done:
                return True
            if self.served == self.most:
                margin = min(margin, self.cost - relaxation.bound)
            flows, bound, complete = finish(self.contest, relaxation, margin, self.deadline)
            if flows is not None:
                self.offer(flows)
            self.floors[self.most] = max(self.floors[self.most], bound)
            if not complete:
                raise Stopped
        if self.served == self.most and not self.done:
            raise Stopped
        return self.served == self.most

"""The linear programme over the paths found so far.

Rows: one for each request, one that counts the unserved, then one for each link that enough
paths cross to overfill it. Columns: leaving each request unserved, then the paths.
"""

from typing import NamedTuple

import numpy as np

from fedmaas.arrays import Floats, Ints
from fedmaas.planning.contest import Contest, Paths, gather_paths
from fedmaas.planning.highs import Status, Stopped, new_solver, run

PRIMAL_SIMPLEX, DUAL_SIMPLEX = 4, 1


class Prices(NamedTuple):
    """The programme's dual solution."""

    tolls: Floats  # (links,) never negative, and infinite where there are no seats
    limits: Floats  # (n,) a path improves the programme if it costs less, tolls included


class Master:
    def __init__(self, contest: Contest, penalty: float) -> None:
        self._contest, self._n = contest, len(contest.origins)
        self._penalty, self._counting = penalty, False
        self._known: set[tuple[int, bytes]] = set()
        self._costs = np.zeros(0)
        # An entry for each link of each path.
        self._path = self._owner = self._link = np.zeros(0, np.int64)
        self._row_of = np.full(len(contest.capacity), -1)
        self._limited = np.zeros(0, np.int64)
        self.shares: Floats = np.zeros(0)
        """How much of its request each path carries."""
        self.unserved = float(self._n)

        self._lp = new_solver(
            presolve="off", dual_feasibility_tolerance=1e-9, simplex_scale_strategy=0
        )
        n, ones = self._n, np.ones(self._n)
        self._add_rows(np.append(ones, 0), np.append(ones, n), self._link, self._link)
        rows = np.column_stack([np.arange(n), np.full(n, n)]).ravel()
        self._add_columns(ones * penalty, np.arange(n).repeat(2), rows)

    def add(self, paths: Paths) -> int:
        """Add the paths that are new, and say how many they were."""
        new, ends = np.zeros(self._n, np.bool_), paths.offsets.tolist()
        for k in paths.present.nonzero()[0].tolist():
            key = k, paths.links[ends[k] : ends[k + 1]].tobytes()
            new[k] = key not in self._known
            self._known.add(key)
        if not len(requests := new.nonzero()[0]):
            return 0
        owners, costs = paths.owners, paths.costs(self._contest)[new]
        links, owners = paths.links[new[owners]], owners[new[owners]]
        column, rows = np.searchsorted(requests, owners), self._row_of[links]
        self._add_columns(
            0 * costs if self._counting else costs,
            np.concatenate([np.arange(len(requests)), column[rows >= 0]]),
            np.concatenate([requests, rows[rows >= 0]]),
        )
        self._path = np.concatenate([self._path, len(self._costs) + column])
        self._owner = np.concatenate([self._owner, owners])
        self._link = np.concatenate([self._link, links])
        self._costs = np.concatenate([self._costs, costs])
        return len(requests)

    def solve(self, deadline: float) -> Prices:
        n, capacity = self._n, self._contest.capacity
        self._limit(np.bincount(self._link, minlength=len(capacity)) > capacity)
        if run(self._lp, deadline) != Status.kOptimal:
            raise Stopped
        solution = self._lp.getSolution()
        values, duals = np.array(solution.col_value), np.array(solution.row_dual)
        self.unserved, self.shares = float(values[:n].sum()), values[n:]
        tolls = self._contest.closed.copy()
        tolls[self._limited] = np.maximum(-duals[n + 1 :], 0)
        return Prices(tolls, duals[:n])

    def count_only(self, counting: bool) -> None:
        """Minimise the number unserved alone, or again cost and penalty."""
        self._counting = counting
        penalties = np.full(self._n, 1.0 if counting else self._penalty)
        costs = np.concatenate([penalties, 0 * self._costs if counting else self._costs])
        self._lp.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)

    def leave_unserved(self, least: int, most: int) -> None:
        self._lp.changeRowBounds(self._n, least, most)

    def insist_on(self, paths: Ints, share: float = 1.0) -> None:
        least, columns = np.full(len(paths), share), (self._n + paths).astype(np.int32)
        self._lp.changeColsBounds(len(paths), columns, least, least + np.inf)

    def whole_paths(self) -> Paths:
        """The paths that carried the whole of their request when last solved. They fit."""
        whole = np.isin(self._path, (self.shares > 1 - 1e-6).nonzero()[0], kind="table")
        return gather_paths(self._n, self._owner[whole], self._link[whole])

    def _limit(self, crowded: Ints) -> None:
        """Equation 4, for the crowded links that have no row yet."""
        crowded &= self._row_of < 0
        if len(links := crowded.nonzero()[0]):
            self._row_of[links] = self._n + 1 + len(self._limited) + np.arange(len(links))
            self._limited = np.concatenate([self._limited, links])
            entries, seats = crowded[self._link], self._contest.capacity[links].astype(np.float64)
            rows = np.searchsorted(links, self._link[entries])
            self._add_rows(seats - np.inf, seats, rows, self._n + self._path[entries])

    def _add_rows(self, least: Floats, most: Floats, rows: Ints, columns: Ints) -> None:
        self._lp.addRows(len(least), least, most, *_ones(len(least), rows, columns))

    def _add_columns(self, costs: Floats, columns: Ints, rows: Ints) -> None:
        least = np.zeros(len(costs))
        self._lp.addCols(
            len(costs), costs, least, least + np.inf, *_ones(len(costs), columns, rows)
        )


def _ones(vectors: int, major: Ints, minor: Ints) -> tuple[int, Ints, Ints, Floats]:
    """A matrix of ones at the given coordinates, compressed as HiGHS takes it."""
    starts, indices = gather_paths(vectors, major, minor)
    return len(minor), starts[:-1].astype(np.int32), indices.astype(np.int32), np.ones(len(minor))

"""The planner beside CVXPY and beside HiGHS on the arc formulation, and at city scale.

`python -m benchmarks.bench_planning --full` lets the peer finish, and adds the hardest batches.
"""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from typing import TypeVar

import highspy
import numpy as np
from scipy import sparse

from benchmarks.timing import duration, print_table, side_by_side
from fedmaas.city import City, bundled_cities, load_city
from fedmaas.planning.network import Network
from fedmaas.planning.planner import Planner, warm_up

Requests = tuple[np.ndarray, np.ndarray, np.ndarray]
T = TypeVar("T")


def demand(city: City, n: int, seed: int = 0) -> Requests:
    rng, trips = np.random.default_rng(seed), city.demand.trips
    pairs = rng.choice(len(trips), n, p=trips / trips.sum())
    return city.demand.origins[pairs], city.demand.destinations[pairs], rng.dirichlet([1] * 3, n)


def manhattan(n: int, capacity: int, crowd: bool, seed: int) -> tuple[Network, Requests]:
    """With a crowd, a third of the requests more than fit leave the busiest zone."""
    city = load_city("manhattan")
    network = replace(city.network(0), capacity=np.full(len(city.links.cost), capacity))
    origins, destinations, weights = demand(city, n, seed)
    if crowd:
        busiest = np.bincount(city.demand.origins, city.demand.trips).argmax()
        leaving = np.flatnonzero(destinations != busiest)
        order = np.argsort(origins[leaving] != busiest, kind="stable")
        origins[leaving[order][: n // 3 + capacity * (network.tails == busiest).sum()]] = busiest
    return network, (origins, destinations, weights)


def arc_ilp(network: Network, requests: Requests, limit: float) -> tuple[int, float] | None:
    """The served count and cost from one HiGHS run. Refusing costs more than any plan here."""
    origins, destinations, weights = requests
    n, links = len(origins), len(network.tails)
    at = sparse.eye_array(len(network.places), format="csr")
    ends, costs = at[origins] - at[destinations], (weights @ network.utilities.T).ravel()
    flow = sparse.kron(sparse.eye_array(n), (at[network.tails] - at[network.heads]).T)
    refusals = sparse.block_diag([ends[[k]].T for k in range(n)])
    seats = sparse.kron(np.ones((1, n)), sparse.eye_array(links))
    matrix = sparse.block_array([[flow, refusals], [seats, None]], format="csc")
    matrix.eliminate_zeros()

    model = highspy.HighsLp()
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_ = np.append(costs, np.full(n, 10.0 * n))
    model.col_lower_, model.col_upper_ = np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])
    model.integrality_ = [highspy.HighsVarType.kInteger] * matrix.shape[1]
    model.row_lower_ = np.append(ends.toarray(), np.full(links, -np.inf))
    model.row_upper_ = np.append(ends.toarray(), network.capacity)
    entries = model.a_matrix_
    entries.start_, entries.index_, entries.value_ = matrix.indptr, matrix.indices, matrix.data
    solver = highspy.Highs()
    for option in ("output_flag", False), ("mip_rel_gap", 0.0), ("time_limit", limit):
        solver.setOptionValue(*option)
    solver.passModel(model)
    solver.run()
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    chosen = np.round(solver.getSolution().col_value)
    return n - int(chosen[-n:].sum()), float(costs @ chosen[:-n])


def once(call: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return call(), time.process_time() - start


def fitting() -> None:
    from fedmaas.planning.reference import reference_plan

    rows = []
    for name in bundled_cities():
        city = load_city(name)
        planner, ten, many = Planner(city.network(0)), demand(city, 10), demand(city, 20_000)
        in_tens = partial(planner.plan, *many, np.arange(0, 20_001, 10))
        assert not planner.plan(*ten).contended
        ours, peer, bulk = side_by_side(
            partial(planner.plan, *ten),
            partial(reference_plan, planner.network, *ten),
            in_tens,
            seconds=0.5,
        )
        links, contended = len(planner.network.tails), f"{in_tens().contended / 2000:.1%}"
        times = duration(ours), duration(peer), f"{peer / ours:,.0f}", duration(bulk / 20_000)
        rows.append((name, links, *times, contended))
    header = "city", "links", "fedmaas", "CVXPY + HiGHS", "times faster"
    header += "a request, in 2,000 batches of ten", "of which contended"
    print_table("Ten requests that fit", header, rows)


def contended(n: int, capacity: int, crowd: bool, peer_limit: float) -> tuple[object, ...]:
    """Five draws show the spread. The peer solves the one that is our median."""
    draws = []
    for seed in range(5):
        network, requests = manhattan(n, capacity, crowd, seed)
        solve = partial(Planner(network).plan, *requests)
        plan, first = once(solve)
        seconds = side_by_side(solve, seconds=0.06, warm_up=False)[0] if first < 0.1 else first
        draws.append((seconds, plan, requests))
    draws.sort(key=lambda draw: draw[0])
    ours, plan, requests = draws[2]
    served, versus = int(plan.served.sum()), ("", "")
    if peer_limit:
        answer, peer = once(partial(arc_ilp, network, requests, peer_limit))
        assert answer is None or np.allclose(answer, (served, plan.objective), rtol=1e-7, atol=0)
        over = "over " if answer is None else ""
        versus = over + duration(peer), f"{over}{peer / ours:,.0f}"
    gap = max(draw[1].gap for draw in draws)
    return n, capacity, n - served, duration(ours), duration(draws[-1][0]), f"{gap:.2g}", *versus


def large_network(kind: str, capacity: int) -> Network:
    """10,000 places and 100,000 links: a street grid with two or three providers, or at random."""
    rng, grid = np.random.default_rng(0), np.arange(10_000).reshape(100, 100)
    streets = np.hstack([[g[:-1].ravel(), g[1:].ravel()] for g in (grid, grid.T)])
    streets = rng.permutation(np.hstack([streets, streets[::-1]]), axis=1)
    ends = (
        np.tile(streets, 3)[:, :100_000]
        if kind == "grid"
        else rng.integers(10_000, size=(2, 100_000))
    )
    figures, provider = rng.random((100_000, 4)), np.arange(100_000) // streets.shape[1]
    names = tuple(map(str, range(10_000))), ("a", "b", "c")
    return Network(
        *names, *ends, provider, figures[:, :3], figures[:, 3], np.full(100_000, capacity)
    )


def hard(kind: str, n: int, capacity: int, crowd: bool) -> tuple[object, ...]:
    warm_up()
    if kind == "manhattan":
        network, requests = manhattan(n, capacity, crowd, 0)
    else:
        network, rng = large_network(kind, capacity), np.random.default_rng(1)
        requests = *rng.integers(10_000, size=(2, n)), rng.dirichlet([1] * 3, n)
        if crowd:  # A third more than fit are bound for one place.
            requests[1][: n // 3 + capacity * (network.heads == 5050).sum()] = 5050
    plan, seconds = once(lambda: Planner(network).plan(*requests))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    unserved = n - int(plan.served.sum())
    return kind, n, capacity, unserved, duration(seconds), f"{plan.gap:.3%}", f"{peak:,.0f} MiB"


def main() -> None:
    full = "--full" in sys.argv
    warm_up()
    # First, because a child's peak memory starts from its parent's.
    cases = [("grid", 2000, 20, False), ("grid", 2000, 20, True)]
    cases += [("random", 2000, 2, False), ("random", 2000, 2, True)]
    if full:
        cases += [("grid", 2000, 8, False)]
        cases += [("manhattan", 500, 3, False), ("manhattan", 500, 1, False)]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        print_table(
            "10,000 places and 100,000 links, and saturated networks, with the default limits",
            ("network", "requests", "capacity", "unserved", "time", "gap", "peak memory"),
            processes.map(hard, *zip(*cases, strict=True)),
        )
    fitting()
    limit = 600 if full else 15  # Where the peer is stopped, the ratio is a lower bound.
    sizes = [(50, 3, False, limit), (200, 8, False, limit), (500, 8, False, limit)]
    sizes += [(5000, 60, False, 0), (50, 1, True, limit), (200, 3, True, limit)]
    sizes += [(500, 8, True, limit), (5000, 60, True, 0)]
    header = "requests", "capacity", "unserved", "fedmaas, median", "slowest of 5", "largest gap"
    header += "highspy, arc ILP", "times faster"
    print_table("Contended requests on manhattan", header, (contended(*size) for size in sizes))


if __name__ == "__main__":
    main()

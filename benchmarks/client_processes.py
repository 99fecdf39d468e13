"""Times rounds across a server and its client processes. It needs only the standard library."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

PROCESSES = 10
TURNS = 5


@contextmanager
def clients(module: str, count: int, *arguments: object) -> Iterator[list[subprocess.Popen]]:
    """Share `count` clients among processes, which run `module client FIRST LAST ARGUMENTS...`."""
    with ExitStack() as stack:
        processes = []
        for n in range(PROCESSES):
            share = (count * n // PROCESSES, count * (n + 1) // PROCESSES)
            command = [sys.executable, "-m", module, "client", *map(str, (*share, *arguments))]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            processes.append(stack.enter_context(subprocess.Popen(command, **pipes)))
            stack.callback(processes[-1].kill)
        yield processes


def report_cpu() -> None:
    """A client process's main loop: answer each line with the CPU time used so far."""
    for _ in sys.stdin:
        print(time.process_time(), flush=True)


def time_rounds(
    one_round: Callable[[], object], rounds: int, processes: list[subprocess.Popen]
) -> list[float]:
    """The CPU seconds of all processes and the wall seconds of a round, as medians of the turns."""

    def cpu() -> float:
        for process in processes:
            process.stdin.write(b"\n")
        return sum(float(process.stdout.readline()) for process in processes) + time.process_time()

    one_round()
    turns = []
    for _ in range(TURNS):
        cpu_before, wall_before = cpu(), time.perf_counter()
        for _ in range(rounds):
            one_round()
        wall = time.perf_counter() - wall_before
        turns.append(((cpu() - cpu_before) / rounds, wall / rounds))
    return [statistics.median(column) for column in zip(*turns, strict=True)]

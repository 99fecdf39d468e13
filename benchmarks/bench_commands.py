"""Whole commands as a user runs them, start-up, scoring and report included."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import duration, print_table

FEDMAAS = Path(sys.executable).with_name("fedmaas")
COMMANDS = [
    "--help",
    "simulate --seed 20",
    "up --seed 20",
    "simulate --seed 20 --city manhattan-modes",
    "simulate --seed 20 --set consumers=32000",
    "up --seed 20 --set consumers=50000",
    "audit --seed 20",
]


def row(arguments: str, folder: str, **environment: str) -> list[str]:
    start = time.perf_counter()
    process = subprocess.Popen(
        [FEDMAAS, *arguments.split()],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status:
        sys.exit(f"fedmaas {arguments} failed")
    name = f"`fedmaas {arguments}`" + (", compiling" if environment else "")
    cpu = usage.ru_utime + usage.ru_stime
    return [name, duration(wall), duration(cpu), f"{usage.ru_maxrss / 1024:.0f} MiB"]


def rows():
    with tempfile.TemporaryDirectory() as folder:
        row("simulate --set consumers=100 --set scoring_episodes=30", folder)  # Compiles, once.
        yield row("simulate --seed 21", folder, NUMBA_CACHE_DIR=f"{folder}/empty")
        for arguments in COMMANDS:
            yield row(arguments, folder)


def main() -> None:
    print_table("Commands", ["command", "wall", "CPU", "largest process"], rows())


if __name__ == "__main__":
    main()

"""Run every benchmark, or those named, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

found = sorted(path.stem for path in Path(__file__).parent.glob("bench_*.py"))
chosen = [f"bench_{name}" for name in sys.argv[1:]] or found
if unknown := set(chosen) - set(found):
    sys.exit(f"no benchmark {', '.join(unknown)}: choose from {', '.join(found)}")
statuses = [subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]) for name in chosen]
sys.exit(any(statuses))

"""Loading the bundled cities, reading tables, and building from many trips.

FEDMAAS_BENCH_TRIPS sets the size of the large build.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks.timing import duration, print_table, side_by_side
from fedmaas.city import bundled_cities, load_city
from fedmaas.tables import Number, Text, Time, read_table

SIDE = 16
"""The made-up city is a square of this many zones each way: about as many as New York has."""


def main() -> None:
    print_table(
        "Loading a bundled city",
        ["city", "CPU time"],
        (
            (name, duration(side_by_side(lambda name=name: load_city(name), seconds=0.5)[0]))
            for name in bundled_cities()
        ),
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print_table(
            "Reading five columns of made-up trips from CSV",
            ["rows", "fedmaas, every cell checked", "duckdb alone", "csv module, untyped"],
            (_read(folder, rows) for rows in (1_000, 300_000)),
        )
        large = int(os.environ.get("FEDMAAS_BENCH_TRIPS", "20000000"))
        print_table(
            f"`fedmaas city build` on {SIDE**2} zones and made-up trips in the TLC's layout",
            ["trips", "format", "file", "wall time", "CPU time", "peak memory"],
            (
                _build(folder, rows, suffix)
                for rows, suffix in ((10_000, "csv"), (large // 10, "csv"), (large, "parquet"))
            ),
        )


def write_trips(path: Path, rows: int) -> None:
    duckdb.sql(
        f"""
        SELECT 1 AS VendorID, start AS tpep_pickup_datetime,
            start + to_seconds(120 + 150 * km + noise) AS tpep_dropoff_datetime,
            1 AS passenger_count, km / 1.6 AS trip_distance, 1 AS RatecodeID,
            'N' AS store_and_fwd_flag, a + 1 AS PULocationID, b + 1 AS DOLocationID,
            1 AS payment_type, 3 + 2 * km + noise // 60 AS fare_amount, 0.5 AS extra,
            0.5 AS mta_tax, 2.15 AS tip_amount, 0.0 AS tolls_amount, 0.3 AS improvement_surcharge,
            fare_amount + 5.95 AS total_amount, 2.5 AS congestion_surcharge
        FROM (
            SELECT TIMESTAMP '2019-01-01' + to_seconds(range) AS start,
                (hash(range) % {SIDE**2})::INT AS a, (hash(range + {rows}) % {SIDE**2})::INT AS b,
                (hash(-range) % 300)::INT AS noise,
                abs(a // {SIDE} - b // {SIDE}) + abs(a % {SIDE} - b % {SIDE}) AS km
            FROM range({rows})
        )
        """
    ).query("trips", f"COPY trips TO '{path}'")


def write_zones(path: Path) -> None:
    corners = ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))
    features = [
        {
            "properties": {"id": zone + 1},
            "geometry": {
                "type": "Polygon",
                "coordinates": [
                    [[(zone % SIDE + x) / 111, (zone // SIDE + y) / 111] for x, y in corners]
                ],
            },
        }
        for zone in range(SIDE**2)
    ]
    path.write_text(json.dumps({"features": features}))


def _read(folder: Path, rows: int) -> list[str]:
    path = folder / "read.csv"
    write_trips(path, rows)
    columns = [
        *map(Text, ("PULocationID", "DOLocationID")),
        *map(Number, ("fare_amount", "trip_distance")),
        Time("tpep_pickup_datetime"),
    ]
    names = [column.name for column in columns]

    def plain() -> None:
        with path.open(newline="") as file:
            [[row[name] for name in names] for row in csv.DictReader(file)]

    seconds = side_by_side(
        lambda: read_table(path, dict(zip(names, columns, strict=True))),
        lambda: duckdb.read_csv(str(path)).select(*names).fetchnumpy(),
        plain,
        seconds=0.3,
        turns=1,
    )
    return [f"{rows:,}", *map(duration, seconds)]


def _build(folder: Path, rows: int, suffix: str) -> list[str]:
    trips, zones = folder / f"trips.{suffix}", folder / "zones.geojson"
    write_trips(trips, rows)
    write_zones(zones)
    options = ["--zones", zones, "--trips", trips, "--out", folder / "city", "--replace"]
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "fedmaas_cli", "city", "build", *options], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit("the build failed")
    return [
        f"{rows:,}",
        suffix,
        f"{trips.stat().st_size / 1e6:,.0f} MB",
        duration(time.perf_counter() - start),
        duration(usage.ru_utime + usage.ru_stime),
        f"{usage.ru_maxrss / (1e6 if sys.platform == 'darwin' else 1e3):,.0f} MB",
    ]


if __name__ == "__main__":
    main()

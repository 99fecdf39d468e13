"""A file as SQL: rows that are not blank, with the columns `record`, `c0`, `c1` and so on."""

import functools
import glob
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from fedmaas.errors import InputError
from fedmaas.tables.layout import Layout, find_layout
from fedmaas.tables.refusals import refuse
from fedmaas.tables.spellings import literal, trimmed

_SMALL = 500_000
"""Bytes."""


@dataclass(frozen=True)
class Source:
    path: Path
    headings: tuple[str, ...]
    types: tuple[str, ...]
    rows: str
    layout: Layout | None = None
    """Absent for Parquet."""


def open_source(path: Path, expect: Collection[str], label: str) -> Source:
    if not path.is_file():
        raise InputError(f"{label} is not a file: check the path")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PK\x03\x04":
        raise InputError(f"{label} is a workbook or archive: save the table as CSV or Parquet")
    # duckdb would expand * and [ in a name, and take a relative `s3:` for an address.
    location = literal(glob.escape(str(path.absolute())))
    if magic == b"PAR1":
        return _parquet(path, location, label)
    return _delimited(location, find_layout(path, magic.startswith(b"\x1f\x8b"), expect, label))


@contextmanager
def connect(path: Path, label: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database to read this file in. It spills to a private folder past 1 GB."""
    try:
        if path.stat().st_size < _SMALL:
            with _shared_database().cursor() as cursor:
                yield cursor
        else:
            with (
                tempfile.TemporaryDirectory(prefix="fedmaas-") as spill,
                _database(temp_directory=spill) as database,
            ):
                yield database
    except duckdb.OutOfMemoryException:
        raise InputError(f"{label} needs too much memory to read: split it") from None
    except (duckdb.InvalidInputException, duckdb.IOException) as error:
        if "not utf-8" in str(error):
            raise InputError(f"{label} is not UTF-8 text: save it as CSV UTF-8") from None
        cause = str(error).splitlines()[0].partition(": ")[2]
        raise InputError(f"{label} is damaged ({cause}): export it again") from None


@functools.cache
def _shared_database() -> duckdb.DuckDBPyConnection:
    """Starting one takes longer than reading a small file. This one has no threads or files."""
    return _database(temp_directory="", threads=1)


def _database(**config: Any) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config=offline | {"memory_limit": "1GB"} | config)
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def _parquet(path: Path, location: str, label: str) -> Source:
    file = f"read_parquet({location}, hive_partitioning=false)"
    with connect(path, label) as database:
        relation = database.sql(f"FROM {file}")
        names, types = tuple(relation.columns), tuple(map(str, relation.types))
    cells = ", ".join(f"c{index}" for index in range(len(names)))
    rows = f"(SELECT row_number() OVER () AS record, * FROM {file} AS file({cells}))"
    return Source(path, names, types, rows)


def _delimited(location: str, layout: Layout) -> Source:
    cells = [f"c{index}" for index in range(len(layout.names))]
    # Cells past the header mean that the row has shifted, so a spare column looks out for them.
    types = ", ".join(f"{cell}: 'VARCHAR'" for cell in (*cells, "spare"))
    # Strict mode would refuse mixed line ends and short rows, which are harmless.
    file = (
        f"read_csv({location}, auto_detect=false, header=false, skip={layout.skip}, "
        f"delim={literal(layout.delimiter)}, quote='\"', escape='\"', columns={{{types}}}, "
        f"compression='{'gzip' if layout.gzipped else 'none'}', hive_partitioning=false, "
        "strict_mode=false, null_padding=true, parallel=false)"
    )
    whole_row = rf"\n([^\n{layout.delimiter}]*[{layout.delimiter}]){{{min(len(cells) - 1, 100)}}}"
    line = f"concat({', '.join(cells)})"
    rows = f"""(
        FROM (SELECT row_number() OVER () AS record, *, {line} AS line FROM {file})
        WHERE CASE
            WHEN {trimmed("spare")} <> '' THEN {refuse("shifted")}
            WHEN contains(line, chr(10)) AND regexp_matches(line, '{whole_row}')
                THEN {refuse("unclosed")}
            WHEN ascii(line) BETWEEN 33 AND 126 THEN true
            ELSE {trimmed("line")} <> ''
        END)"""
    return Source(layout.path, layout.names, ("VARCHAR",) * len(cells), rows, layout)

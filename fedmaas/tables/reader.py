"""Typed columns, by name, from CSV as people save it, gzipped CSV and Parquet."""

import difflib
import glob
import math
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from fedmaas.errors import InputError
from fedmaas.tables import spellings
from fedmaas.tables.columns import Column, Number, Text, Time, heading_key
from fedmaas.tables.layout import Layout, find_layout
from fedmaas.tables.spellings import literal, trimmed
from fedmaas.tables.writer import GUARDED

Columns = Mapping[str, Column]
"""The columns to read, each under the name that the result gives it."""

MAX_CELLS = 200_000_000
"""The most that `Table.read` brings into memory. `Table.scan` has no limit."""
_SAMPLE_ROWS = 2_000
_REFUSAL = re.compile(r"refused (\d+) (-?\d+):(.*)", re.DOTALL)


def read_table(path: Path | str, columns: Columns) -> dict[str, NDArray[Any]]:
    return open_table(path, [column.name for column in columns.values()]).read(columns)


def open_table(path: Path | str, expect: Collection[str] = (), label: str = "") -> "Table":
    """Find the header. Names that it may hold (`expect`) help to tell it from a title above it."""
    path, label = Path(path), label or str(path)
    if not path.is_file():
        raise InputError(f"{label} is not a file: check the path")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PK\x03\x04":
        raise InputError(f"{label} is a workbook or archive: save the table as CSV or Parquet")
    # duckdb would expand * and [ in a name, and read a relative `s3:` as an address.
    location = literal(glob.escape(str(path.absolute())))
    if magic == b"PAR1":
        source = f"read_parquet({location}, hive_partitioning=false)"
        with _connect(label) as database:
            relation = database.sql(f"FROM {source}")
            names, types = tuple(relation.columns), tuple(map(str, relation.types))
        cells = ", ".join(f"c{index}" for index in range(len(names)))
        rows = f"(SELECT row_number() OVER () AS record, * FROM {source} AS file({cells}))"
        return Table(label, names, types, rows, None)
    layout = find_layout(path, magic.startswith(b"\x1f\x8b"), expect, label)
    types = ("VARCHAR",) * len(layout.names)
    return Table(label, layout.names, types, _delimited_rows(location, layout), layout)


@dataclass(frozen=True)
class Table:
    label: str
    """What messages call the file."""
    headings: tuple[str, ...]
    _types: tuple[str, ...]
    _rows: str
    _layout: Layout | None

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that have a heading, as the file spells them."""
        return tuple(_unguarded(name) for name in self.headings if name)

    def find(self, *names: str) -> str | None:
        """The file's spelling of the first of these names that it has."""
        present = {heading_key(name): name for name in self.names}
        return next((present[key] for key in map(heading_key, names) if key in present), None)

    def read(self, columns: Columns) -> dict[str, NDArray[Any]]:
        """Arrays of `str` objects, float64 and datetime64[us], in the file's order."""
        most = MAX_CELLS // len(columns)
        # SQL takes two names that differ only in case for one.
        with self.scan({f"v{i}": column for i, column in enumerate(columns.values())}) as relation:
            arrays = list(relation.limit(most + 1).fetchnumpy().values())
        if len(arrays[0]) > most:
            raise InputError(f"{self.label} has over {MAX_CELLS:,} cells: split or summarise it")
        empty = {Text: "", Number: np.nan, Time: np.datetime64("NaT")}
        return {
            name: np.ma.filled(array, empty[type(column)])
            for (name, column), array in zip(columns.items(), arrays, strict=True)
        }

    @contextmanager
    def scan(self, columns: Columns) -> Iterator[duckdb.DuckDBPyRelation]:
        """A lazy relation of VARCHAR, DOUBLE and TIMESTAMP, for files of any size.

        Query it inside the `with` block, where a bad cell becomes an `InputError`.
        """
        asked = list(columns.values())
        found = [self._position(column) for column in asked]
        with _connect(self.label) as database:
            values = self._values(database, asked, found)
            cells = [f"c{index}::VARCHAR" if index >= 0 else "NULL" for index in found]
            inner = ", ".join(f"{value} AS v{i}" for i, value in enumerate(values))
            outer = ", ".join(
                f"{_checked(column, i, cell)} AS {_identifier(name)}"
                for i, ((name, column), cell) in enumerate(zip(columns.items(), cells, strict=True))
            )
            try:
                yield database.sql(f"SELECT {outer} FROM (SELECT *, {inner} FROM {self._rows})")
            except duckdb.Error as error:
                if not (refusal := _REFUSAL.search(str(error))):
                    raise
                record, index = int(refusal[1]), int(refusal[2])
                raise self._explain(
                    record, asked[index] if index >= 0 else None, refusal[3]
                ) from None

    def refuse(self, index: int, column: str, cause: str) -> InputError:
        """The error for the cell at `index` of an array that `read` gave."""
        with _connect(self.label) as database:
            [(record,)] = database.sql(
                f"SELECT record FROM {self._rows} LIMIT 1 OFFSET {index}"
            ).fetchall()
        return InputError(f"{self._where(record)}, column {column!r}: {cause}")

    def _where(self, record: int) -> str:
        return f"{self.label}, row {self._layout.sheet_row(record) if self._layout else record}"

    def _explain(self, record: int, column: Column | None, cell: str) -> InputError:
        if column is None:
            return InputError(
                f"{self._where(record)} has more cells than the header: "
                "put quotes around values that hold the separator"
            )
        return InputError(f"{self._where(record)}, column {column.name!r}: {_cause(column, cell)}")

    def _position(self, column: Column) -> int:
        """The column's index, or -1 for an optional one that is absent."""
        names = [_unguarded(name) for name in self.headings]
        matches = [i for i, name in enumerate(names) if name == column.name]
        if not matches:
            key = heading_key(column.name)
            matches = [i for i, name in enumerate(names) if heading_key(name) == key]
        if len(matches) > 1:
            raise InputError(f"{self.label} has two columns named {column.name!r}: rename one")
        if matches or column.optional:
            return matches[0] if matches else -1
        shown = difflib.get_close_matches(column.name, self.names, n=12, cutoff=0)
        listed = ", ".join(repr(name[:40]) for name in self.names if name in shown)
        raise InputError(f"{self.label} needs a column named {column.name!r}; it has {listed}")

    def _values(
        self, database: duckdb.DuckDBPyConnection, asked: list[Column], found: list[int]
    ) -> list[str]:
        """SQL for the value of each column, which is NULL where a cell cannot be read."""
        spelled = {
            index
            for column, index in zip(asked, found, strict=True)
            if index >= 0 and self._types[index] == "VARCHAR" and not isinstance(column, Text)
        }
        samples = self._sample(database, sorted(spelled)) if spelled else {}
        numbers = [
            samples[i]
            for c, i in zip(asked, found, strict=True)
            if i in spelled and isinstance(c, Number)
        ]
        file_mark = spellings.decimal_mark(set().union(*numbers))
        semicolons = self._layout is not None and self._layout.delimiter == ";"

        values = []
        for column, index in zip(asked, found, strict=True):
            cell, stored = (f"c{index}", self._types[index]) if index >= 0 else ("NULL", "")
            if isinstance(column, Text):
                values.append(_text(cell, stored))
            elif index not in spelled:
                kind = "DOUBLE" if isinstance(column, Number) else "TIMESTAMP"
                values.append(f"try_cast({cell} AS {kind})")
            elif isinstance(column, Time):
                order = self._day_first(database, column, cell, samples[index])
                values.append(spellings.time(cell, order))
            else:
                mark = spellings.decimal_mark(samples[index]) or file_mark
                plain_point = mark == "." or (mark is None and not semicolons)
                values.append(spellings.number(cell, mark, plain_point))
        return values

    def _sample(self, database: duckdb.DuckDBPyConnection, found: list[int]) -> dict[int, set[str]]:
        cells = ", ".join(f"c{index}" for index in found)
        rows = database.sql(f"SELECT {cells} FROM {self._rows} LIMIT {_SAMPLE_ROWS}").fetchnumpy()
        return {
            index: {cell.strip() for cell in set(array.tolist()) if cell}
            for index, array in zip(found, rows.values(), strict=True)
        }

    def _day_first(
        self, database: duckdb.DuckDBPyConnection, column: Time, cell: str, sample: set[str]
    ) -> bool | None:
        """Only a day past the 12th tells the order, and it may come late in the file."""
        example = next(
            filter(None, (re.match(spellings.YEAR_LAST, s) for s in sorted(sample))), None
        )
        if example is None or column.day_first is not None:
            return column.day_first
        first, second = (
            f"max(try_cast(regexp_extract({trimmed(cell)}, '{spellings.YEAR_LAST}', {group}) AS INT))"
            for group in (1, 3)
        )
        [(days_lead, months_lead)] = database.sql(
            f"SELECT {first} > 12, {second} > 12 FROM {self._rows}"
        ).fetchall()
        if days_lead != months_lead:
            return bool(days_lead)
        if example[2] == "." and not months_lead:
            return True
        raise InputError(
            f"{self.label}, column {column.name!r}: cannot tell whether dates such as "
            f"{example[0]!r} have the day or the month first: write them as YYYY-MM-DD"
        )


@contextmanager
def _connect(label: str) -> Iterator[duckdb.DuckDBPyConnection]:
    with tempfile.TemporaryDirectory(prefix="fedmaas-") as spill:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": "1GB",
            "temp_directory": spill,
        }
        try:
            with duckdb.connect(config=config) as database:
                database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                yield database
        except (duckdb.InvalidInputException, duckdb.IOException) as error:
            if "not utf-8" in str(error):
                raise InputError(f"{label} is not UTF-8 text: save it as CSV UTF-8") from None
            cause = str(error).splitlines()[0].partition(": ")[2]
            raise InputError(f"{label} is damaged ({cause}): export it again") from None


def _delimited_rows(location: str, layout: Layout) -> str:
    """SQL for the rows that are not blank, as `record`, `c0`, `c1` and so on."""
    cells = [f"c{index}" for index in range(len(layout.names))]
    joined = f"concat({', '.join(cells)})"
    # Cells past the header mean that the row has shifted, so a spare column looks out for them.
    types = ", ".join(f"{cell}: 'VARCHAR'" for cell in (*cells, "spare"))
    source = (
        f"read_csv({location}, auto_detect=false, header=false, skip={layout.skip}, "
        f"delim={literal(layout.delimiter)}, quote='\"', escape='\"', columns={{{types}}}, "
        f"compression='{'gzip' if layout.gzipped else 'none'}', hive_partitioning=false, "
        "strict_mode=false, null_padding=true, parallel=false)"
    )
    return (
        f"(FROM (SELECT row_number() OVER () AS record, * FROM {source}) WHERE CASE "
        f"WHEN {trimmed('spare')} <> '' THEN error('refused ' || record || ' -1:') "
        f"WHEN c0 > '!' AND ascii(c0) < 128 THEN true "
        f"ELSE {trimmed(joined)} <> '' END)"
    )


def _text(cell: str, stored: str) -> str:
    if stored in ("DOUBLE", "FLOAT"):  # Data frames store ids as floats once one is missing.
        return rf"regexp_replace(nullif({cell}, 'nan')::VARCHAR, '\.0$', '')"
    if stored != "VARCHAR":
        return f"{cell}::VARCHAR"
    guard = literal(f"^'({GUARDED})")
    return rf"nullif(regexp_replace(nfc_normalize({trimmed(cell)}), {guard}, '\1'), '')"


def _checked(column: Column, index: int, cell: str) -> str:
    value = f"v{index}"
    valid = f"{value} IS NOT NULL" if isinstance(column, Text) else f"isfinite({value})"
    if isinstance(column, Number):
        valid += f" AND {value} BETWEEN '{column.minimum}'::DOUBLE AND '{column.maximum}'::DOUBLE"
        valid += f" AND {value} = floor({value})" if column.whole else ""
    written = f"coalesce({trimmed(cell)}, '')"
    excused = "false"
    if column.lenient:  # A number that could be either is not bad data, so it is never dropped.
        excused = (
            f"{value} IS NOT NULL OR NOT regexp_full_match({written}, '{spellings.EITHER_MARK}')"
        )
    elif column.may_be_blank:
        excused = f"lower({written}) IN {spellings.MISSING}"
    refusal = f"error('refused ' || record || ' {index}:' || {written})"
    return f"CASE WHEN {valid} THEN {value} WHEN {excused} THEN NULL ELSE {refusal} END"


def _cause(column: Column, cell: str) -> str:
    shown = repr(cell[:40])
    if not cell:
        return "the cell is empty: fill it in or remove the row"
    if not isinstance(column, Number):
        return f"{shown} is not a date: write it as YYYY-MM-DD HH:MM:SS"
    if re.fullmatch(spellings.EITHER_MARK, cell) and not _in_doubt_of_range(column, cell):
        return f"{shown} could be thousands or a decimal: write it without a thousands separator"
    wanted = "a whole number" if column.whole else "a finite number"
    if math.isfinite(column.minimum):
        wanted += f" of at least {column.minimum:g}"
    if math.isfinite(column.maximum):
        wanted += f"{' and' if math.isfinite(column.minimum) else ' of'} at most {column.maximum:g}"
    return f"{shown} must be {wanted}"


def _in_doubt_of_range(column: Number, cell: str) -> bool:
    return not column.minimum <= float(cell.replace(",", ".")) <= column.maximum


def _unguarded(name: str) -> str:
    return re.sub(f"^'({GUARDED})", r"\1", name)


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

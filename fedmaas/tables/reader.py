"""Typed columns, by name, from CSV as people save it, gzipped CSV and Parquet."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from fedmaas.errors import InputError
from fedmaas.tables import spellings
from fedmaas.tables.columns import Column, Number, Text, Time, heading_key
from fedmaas.tables.refusals import checked, find_refusal
from fedmaas.tables.source import Source, connect, open_source
from fedmaas.tables.writer import GUARDED

Columns = Mapping[str, Column]
"""The columns to read, each under the name that the result gives it."""

MAX_CELLS = 100_000_000
"""The most that `Table.read` brings into memory. `Table.scan` has no limit."""
_SAMPLE_CELLS = 20_000
"""The first cells, which settle the decimal mark and whether dates end in the year."""
_EMPTY: dict[type[Column], Any] = {Text: "", Number: np.nan, Time: np.datetime64("NaT")}


def read_table(path: Path | str, columns: Columns) -> dict[str, NDArray[Any]]:
    return open_table(path, [column.name for column in columns.values()]).read(columns)


def open_table(path: Path | str, expect: Collection[str] = (), label: str = "") -> "Table":
    """Find the header. Names that it may hold (`expect`) help to tell it from a title above it."""
    label = label or str(path)
    return Table(label, open_source(Path(path), expect, label))


@dataclass(frozen=True)
class Table:
    label: str
    """What messages call the file."""
    _source: Source

    @cached_property
    def headings(self) -> tuple[str, ...]:
        """Of every column, as the file spells them. Some may be empty."""
        return tuple(re.sub(f"^'({GUARDED})", r"\1", name) for name in self._source.headings)

    @property
    def names(self) -> tuple[str, ...]:
        """The headings that are not empty."""
        return tuple(filter(None, self.headings))

    def find(self, *names: str) -> str | None:
        """The file's spelling of the first of these names that it has."""
        present = (self._by_key.get(heading_key(name)) for name in names)
        return next((self.headings[indices[0]] for indices in present if indices), None)

    def read(self, columns: Columns) -> dict[str, NDArray[Any]]:
        """Arrays of `str` objects, float64 and datetime64[us], in the file's order."""
        most = MAX_CELLS // len(columns)
        # SQL takes two names that differ only in case for one.
        with self.scan({f"v{i}": column for i, column in enumerate(columns.values())}) as relation:
            arrays = list(relation.limit(most + 1).fetchnumpy().values())
        if len(arrays[0]) > most:
            raise InputError(f"{self.label} has over {MAX_CELLS:,} cells: split or summarise it")
        return {
            name: np.ma.filled(array, _EMPTY[type(column)])
            for (name, column), array in zip(columns.items(), arrays, strict=True)
        }

    @contextmanager
    def scan(self, columns: Columns) -> Iterator[duckdb.DuckDBPyRelation]:
        """A lazy relation of VARCHAR, DOUBLE and TIMESTAMP, for files of any size.

        Query it inside the `with` block, where a bad cell becomes an `InputError`.
        """
        asked = list(columns.values())
        stored = [self._stored(column) for column in asked]
        with connect(self._source.path, self.label) as database:
            try:
                values = self._values(database, asked, stored)
                inner = ", ".join(f"{value} AS v{i}" for i, value in enumerate(values))
                outer = ", ".join(
                    f"{checked(column, i, f'v{i}', stored[i][0])} AS {_identifier(name)}"
                    for i, (name, column) in enumerate(columns.items())
                )
                yield database.sql(
                    f"SELECT {outer} FROM (SELECT *, {inner} FROM {self._source.rows})"
                )
            except duckdb.Error as error:
                if refusal := find_refusal(error, asked):
                    raise InputError(self._where(refusal.record) + refusal.cause) from None
                raise

    def refuse(self, index: int, column: str, cause: str) -> InputError:
        """The error for the cell at `index` of an array that `read` gave."""
        with connect(self._source.path, self.label) as database:
            query = f"SELECT record FROM {self._source.rows} LIMIT 1 OFFSET {index}"
            [(record,)] = database.sql(query).fetchall()
        return InputError(f"{self._where(record)}, column {column!r}: {cause}")

    def _where(self, record: int) -> str:
        layout = self._source.layout
        return f"{self.label}, row {layout.sheet_row(record) if layout else record}"

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.headings):
            indices.setdefault(heading_key(name), []).append(index)
        return indices

    def _stored(self, column: Column) -> tuple[str, str]:
        """The column's name in SQL and its stored type."""
        alike = self._by_key.get(heading_key(column.name), [])
        matches = [index for index in alike if self.headings[index] == column.name] or alike
        if len(matches) > 1:
            raise InputError(f"{self.label} has two columns named {column.name!r}: rename one")
        if matches:
            return f"c{matches[0]}", self._source.types[matches[0]]
        if column.optional:
            return "NULL", ""
        shown = difflib.get_close_matches(column.name, self.names, n=12, cutoff=0)
        listed = ", ".join(repr(name[:40]) for name in self.names if name in shown)
        raise InputError(f"{self.label} needs a column named {column.name!r}; it has {listed}")

    def _values(
        self,
        database: duckdb.DuckDBPyConnection,
        asked: list[Column],
        stored: list[tuple[str, str]],
    ) -> Iterator[str]:
        """SQL for the value of each column, which is NULL where a cell cannot be read."""
        spelled = {
            cell: column
            for column, (cell, kind) in zip(asked, stored, strict=True)
            if kind == "VARCHAR" and not isinstance(column, Text)
        }
        samples = self._sample(database, list(spelled)) if spelled else {}
        numbers = (samples[cell] for cell, column in spelled.items() if isinstance(column, Number))
        file_mark = spellings.decimal_mark(set().union(*numbers))
        semicolons = self._source.layout is not None and self._source.layout.delimiter == ";"
        for column, (cell, kind) in zip(asked, stored, strict=True):
            if isinstance(column, Text):
                yield spellings.text(cell, kind)
            elif cell not in spelled:
                yield f"try_cast({cell} AS {'TIMESTAMP' if isinstance(column, Time) else 'DOUBLE'})"
            elif isinstance(column, Time):
                yield spellings.time(cell, self._day_first(database, column, cell, samples[cell]))
            else:
                mark = spellings.decimal_mark(samples[cell]) or file_mark
                yield spellings.number(cell, mark, mark == "." or not (mark or semicolons))

    def _sample(self, database: duckdb.DuckDBPyConnection, cells: list[str]) -> dict[str, set[str]]:
        rows = max(_SAMPLE_CELLS // len(cells), 100)
        relation = database.sql(f"SELECT {', '.join(cells)} FROM {self._source.rows} LIMIT {rows}")
        return {cell: set(array.tolist()) - {None} for cell, array in relation.fetchnumpy().items()}

    def _day_first(
        self, database: duckdb.DuckDBPyConnection, column: Time, cell: str, sample: set[str]
    ) -> bool | None:
        """Only a day past the 12th tells the order, and it may come late in the file."""
        matches = (re.match(spellings.YEAR_LAST, text) for text in sorted(sample))
        if column.day_first is not None or not (example := next(filter(None, matches), None)):
            return column.day_first
        first, second = (
            f"max(try_cast(regexp_extract({cell}, '{spellings.YEAR_LAST}', {group}) AS INT)) > 12"
            for group in (1, 3)
        )
        query = f"SELECT {first}, {second} FROM {self._source.rows}"
        [(days_lead, months_lead)] = database.sql(query).fetchall()
        if days_lead != months_lead:
            return bool(days_lead)
        if example[2] == "." and not months_lead:  # Nobody writes the month first with points.
            return True
        raise InputError(
            f"{self.label}, column {column.name!r}: cannot tell whether dates such as "
            f"{example[0]!r} have the day or the month first: write them as YYYY-MM-DD"
        )


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

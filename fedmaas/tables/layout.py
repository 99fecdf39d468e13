"""Where a delimited file keeps its header, and what separates its cells."""

import csv
import gzip
import itertools
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from fedmaas.errors import InputError
from fedmaas.tables.columns import heading_key

DELIMITERS = ",;\t|"
HEADER_LINES = 40
"""The header is looked for in this many lines."""
MAX_LINE = 1_000_000


@dataclass(frozen=True)
class Layout:
    path: Path
    gzipped: bool
    delimiter: str
    skip: int
    """The rows above the first row of data, the header among them."""
    names: tuple[str, ...]

    def sheet_row(self, record: int) -> int:
        """The row that a spreadsheet shows for the nth record. Empty lines are not records."""
        with _open(self.path, self.gzipped, errors="replace") as file:
            rows = enumerate(_rows(file, self.delimiter), start=1)
            filled = (row for row, cells in rows if cells and row > self.skip)
            try:
                return next(itertools.islice(filled, record - 1, None), record + self.skip)
            except csv.Error:
                return record + self.skip


def find_layout(path: Path, gzipped: bool, expect: Collection[str], label: str) -> Layout:
    """The header is the row with most of the `expect`ed names, or else the first full row."""
    try:
        with _open(path, gzipped) as file:
            lines = [file.readline(MAX_LINE) for _ in range(HEADER_LINES)]
        readings = {mark: list(_rows(iter(lines), mark)) for mark in DELIMITERS}
    except UnicodeDecodeError:
        raise InputError(f"{label} is not UTF-8 text: save it as CSV UTF-8 or Parquet") from None
    except (csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{label} is damaged or not a table ({error}): export it again") from None

    wanted = {heading_key(name) for name in expect}
    candidates = []
    for delimiter, rows in readings.items():
        fullest = max(map(_width, rows), default=0)
        for index, cells in enumerate(rows):
            if width := _width(cells):
                matches = len(wanted.intersection(map(heading_key, cells)))
                # Decimal commas split the data rows but not the header above them.
                leads = width == fullest and not any(
                    map(_is_split, rows[:index], delimiter * index)
                )
                rank = (matches, width > 1 and leads, width == fullest, width, -index)
                candidates.append((rank, delimiter, index))
    if not candidates:
        raise InputError(f"{label} is empty: it needs a header and rows")
    _, delimiter, index = max(candidates, key=lambda candidate: candidate[0])
    names = tuple(cell.strip() for cell in readings[delimiter][index])
    return Layout(path, gzipped, delimiter, index + 1, names)


def _width(cells: list[str]) -> int:
    """The cells filled. A data frame's index has no heading, so the first cell always counts."""
    return 1 + sum(bool(cell.strip()) for cell in cells[1:]) if "".join(cells).strip() else 0


def _is_split(cells: list[str], delimiter: str) -> bool:
    others = DELIMITERS.replace(delimiter, "").replace(",", "")
    return (
        len(cells) == 1 and not cells[0].startswith("sep=") and any(m in cells[0] for m in others)
    )


def _open(path: Path, gzipped: bool, errors: str = "strict") -> TextIO:
    if gzipped:
        return gzip.open(path, "rt", encoding="utf-8-sig", errors=errors, newline="")
    return path.open(encoding="utf-8-sig", errors=errors, newline="")


def _rows(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)

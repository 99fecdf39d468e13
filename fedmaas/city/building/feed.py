"""The files of a GTFS feed, as tables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedmaas.city.building.archive import unpacked
from fedmaas.errors import InputError
from fedmaas.tables import Column, Table, open_table

_REQUIRED = ("stops.txt", "routes.txt", "trips.txt", "stop_times.txt")
_OPTIONAL = (
    *("calendar.txt", "calendar_dates.txt", "frequencies.txt"),
    *("fare_attributes.txt", "fare_rules.txt"),
)


@dataclass(frozen=True)
class Feed:
    path: Path
    folder: Path

    def table(self, file: str, *columns: Column) -> Table:
        return open_table(self.folder / file, [c.name for c in columns], f"{file} in {self.path}")

    def rows(self, file: str, *columns: Column) -> list[tuple[Any, ...]]:
        """No rows, where the feed leaves out an optional file or has it empty."""
        path = self.folder / file
        if file in _OPTIONAL and (not path.is_file() or path.stat().st_size < len("a,b\r\n")):
            return []
        arrays: Mapping[str, Any] = self.table(file, *columns).read({c.name: c for c in columns})
        return list(zip(*(array.tolist() for array in arrays.values()), strict=True))


@contextmanager
def open_feed(path: Path) -> Iterator[Feed]:
    """A zip archive or a folder."""
    if path.is_dir():
        yield _checked(Feed(path, path))
    else:
        with unpacked(path, (_REQUIRED + _OPTIONAL).__contains__) as folder:
            yield _checked(Feed(path, folder))


def _checked(feed: Feed) -> Feed:
    if missing := [file for file in _REQUIRED if not (feed.folder / file).is_file()]:
        raise InputError(f"{feed.path} is not a whole GTFS feed: it needs {', '.join(missing)}")
    return feed

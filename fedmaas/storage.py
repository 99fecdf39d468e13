"""The one way in which a role opens its own SQLite file."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedmaas.errors import InputError, Unavailable

MEMORY = ":memory:"


class Database:
    """A durable file that only its owner can read. Threads may share it, and take turns.

    `kind` says what the file holds, such as "keeper's log", and is stamped on it. `schema` has one
    script of statements for each format version, so an older file is upgraded by the later ones.

    With `self_contained`, each commit goes on from the write-ahead log into the file itself. That
    costs another sync, and means that the file forgets nothing if it is moved alone.
    """

    def __init__(
        self, path: Path | str, kind: str, *schema: str, self_contained: bool = False
    ) -> None:
        self._name = f"the {kind} {path}"
        self._lock = threading.RLock()
        try:
            if str(path) != MEMORY:
                _create_private(Path(path))
            self._connection = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot open {self._name} ({error}): check its path") from None
        try:
            self._prepare(zlib.crc32(kind.encode()) >> 1, schema)
            if self_contained:
                self._connection.execute("PRAGMA wal_autocheckpoint = 1")
        except sqlite3.DatabaseError as error:
            self.close()
            raise InputError(f"cannot read {self._name} ({error}): check its path") from None
        except BaseException:
            self.close()
            raise

    def _prepare(self, stamp: int, schema: Sequence[str]) -> None:
        self._connection.execute("PRAGMA synchronous = FULL")
        self._connection.execute("PRAGMA secure_delete = ON")
        with self.transaction() as sql:
            [(found, version, tables)] = sql.execute(
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
                " FROM pragma_application_id, pragma_user_version"
            )
            if found != stamp and (found or version or tables):
                raise InputError(f"{self._name} holds something else: give it a path of its own")
            if version > len(schema):
                raise InputError(
                    f"{self._name} has format {version}, and this fedmaas reads up to"
                    f" {len(schema)}: upgrade fedmaas"
                )
            # `executescript` would commit first, and let two processes both create the tables.
            for statement in ";".join(schema[version:]).split(";"):
                sql.execute(statement)
            sql.execute(f"PRAGMA application_id = {stamp}")
            sql.execute(f"PRAGMA user_version = {len(schema)}")
        # Last, because it rewrites the header, and a file that is refused must stay as it was.
        self._connection.execute("PRAGMA journal_mode = WAL")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on disk once the block ends. An inner block joins the outer one."""
        with self._turn() as sql:
            if sql.in_transaction:
                yield sql
                return
            sql.execute("BEGIN IMMEDIATE")
            with sql:
                yield sql

    def query(self, statement: str, *parameters: object) -> list[Any]:
        """The rows of one statement, as tuples."""
        with self._turn() as sql:
            return sql.execute(statement, parameters).fetchall()

    def scrub(self) -> None:
        """Empty the write-ahead log, where deleted rows would otherwise linger."""
        [(busy, _, _)] = self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise Unavailable(f"another program is reading {self._name}: close it and try again")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _turn(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                yield self._connection
            except sqlite3.OperationalError as error:
                raise Unavailable(f"cannot use {self._name}: {error}") from error


def _create_private(path: Path) -> None:
    # SQLite gives its -wal and -shm files the permissions of the main one. An existing file is not
    # opened here: closing any descriptor of it would drop this process's locks on it.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)

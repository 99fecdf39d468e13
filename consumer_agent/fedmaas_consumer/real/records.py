"""The agent's own file of profiles, trips and ratings."""

import hashlib
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmaas.arrays import Floats, Ints
from fedmaas.errors import FedmaasError, InputError
from fedmaas.population.state import HIGHEST, INITIAL, LOWEST
from fedmaas.rounds.wire import MAX_CONSUMERS
from fedmaas.storage import Database

KEPT = 256
"""A consumer's latest trips can be rated, and their latest ratings are learned from."""

TRANSITION = np.dtype(
    [("level", "<f4"), ("weights", "<f4", 3), ("profit", "<f4"), ("regret", "<f4"), ("next", "<f4")]
)

# A forgotten consumer keeps a row with no profile, so that they come back under the same handle.
# A buffer has one size however full it is, so that the time to read it tells nothing. No place or
# time of a trip is kept.
_SCHEMA = """
CREATE TABLE about (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE consumers (
    handle INTEGER PRIMARY KEY, account TEXT UNIQUE NOT NULL,
    profile BLOB, satisfaction INTEGER, rated INTEGER, buffer BLOB
);
CREATE TABLE trips (
    number INTEGER PRIMARY KEY, handle INTEGER NOT NULL, id TEXT NOT NULL, request TEXT NOT NULL,
    policy TEXT NOT NULL, level INTEGER NOT NULL, weights TEXT NOT NULL, profit REAL, stars INTEGER,
    UNIQUE (handle, id)
);
"""
_ENROLLED = "FROM consumers WHERE account = ? AND profile IS NOT NULL"


class NotFound(FedmaasError):
    """No such consumer is enrolled, or they have no such trip."""


@dataclass(frozen=True)
class Request:
    """How a trip was put to the scheduler. A retry puts it the same way."""

    id: str  # random, and for this trip only
    policy: str
    weights: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Experience:
    """Of n consumers. One who has been forgotten has zeros."""

    profiles: Floats  # (n, d)
    satisfaction: Ints  # (n,)
    rated: Ints  # (n,) how many transitions were ever stored
    buffers: NDArray[np.void]  # (n, KEPT) rings of `TRANSITION`

    def latest(self, back: Ints) -> NDArray[np.void]:
        """(n, k) transitions, each so many back from its consumer's newest."""
        return np.take_along_axis(self.buffers, (self.rated[:, None] - 1 - back) % KEPT, axis=1)


def account_of(consumer: str) -> str:
    """What is kept in place of an id, so that a budget outlives forgetting."""
    return hashlib.sha256(consumer.encode()).hexdigest()


class Records:
    def __init__(self, path: Path | str, columns: tuple[str, ...]) -> None:
        self._width = len(columns)
        self._database = Database(path, "agent's file", _SCHEMA)
        with self._database.transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO about VALUES ('columns', ?)", [json.dumps(columns)])
            [(stored,)] = sql.execute("SELECT value FROM about WHERE name = 'columns'")
        if tuple(json.loads(stored)) != columns:
            self.close()
            raise InputError(f"the profiles in {path} have the columns {stored}: keep to those")

    def enrol(self, consumer: str, profile: Floats) -> bool:
        """Whether they are new. Someone who is enrolled already keeps their level and trips."""
        with self._database.transaction() as sql:
            known = sql.execute(f"SELECT 1 {_ENROLLED}", [account_of(consumer)]).fetchone()
            [(handle,)] = sql.execute(
                "INSERT INTO consumers VALUES (NULL, ?, ?, ?, 0, zeroblob(?))"
                " ON CONFLICT (account) DO UPDATE SET profile = excluded.profile,"
                " satisfaction = ifnull(satisfaction, excluded.satisfaction),"
                " rated = ifnull(rated, 0), buffer = ifnull(buffer, excluded.buffer)"
                " RETURNING handle",
                (
                    account_of(consumer),
                    profile.astype("<f4").tobytes(),
                    INITIAL,
                    KEPT * TRANSITION.itemsize,
                ),
            ).fetchall()
            if handle > MAX_CONSUMERS:
                raise InputError(f"an agent hosts up to {MAX_CONSUMERS:,} consumers: add another")
        return not known

    def forget(self, consumer: str) -> None:
        with self._database.transaction() as sql:
            for (handle,) in sql.execute(
                "UPDATE consumers SET profile = NULL, satisfaction = NULL, rated = NULL,"
                " buffer = NULL WHERE account = ? RETURNING handle",
                [account_of(consumer)],
            ).fetchall():
                sql.execute("DELETE FROM trips WHERE handle = ?", [handle])
        self._database.scrub()

    def open_trip(
        self, consumer: str, trip: str, choose: Callable[[Floats, int], tuple[str, Floats]]
    ) -> Request:
        """The trip's request. For a new trip, `choose` gives a policy's id and weights."""
        with self._database.transaction() as sql:
            handle, profile, level = self._find(sql, consumer, "profile, satisfaction")
            known = "SELECT request, policy, weights FROM trips WHERE handle = ? AND id = ?"
            if not (row := sql.execute(known, (handle, trip)).fetchone()):
                policy, weights = choose(np.frombuffer(profile, "<f4"), level)
                row = uuid.uuid4().hex, policy, json.dumps(weights.tolist())
                sql.execute(
                    "INSERT INTO trips (handle, id, level, request, policy, weights)"
                    " VALUES (?, ?, ?, ?, ?, ?)",
                    (handle, trip, level, *row),
                )
                sql.execute(
                    "DELETE FROM trips WHERE number IN (SELECT number FROM trips WHERE handle = ?"
                    " ORDER BY number DESC LIMIT -1 OFFSET ?)",
                    (handle, KEPT),
                )
        return Request(row[0], row[1], tuple(json.loads(row[2])))

    def book_trip(self, consumer: str, trip: str, profit: float | None) -> None:
        """Note what the journey earns, or with None that the trip has none."""
        with self._database.transaction() as sql:
            [handle] = self._find(sql, consumer)
            sql.execute(
                "UPDATE trips SET profit = ? WHERE handle = ? AND id = ?", (profit, handle, trip)
            )

    def request_of(self, consumer: str, trip: str) -> str:
        with self._database.transaction() as sql:
            [handle] = self._find(sql, consumer)
            return str(self._trip(sql, handle, trip, "request")[0])

    def rate_trip(self, consumer: str, trip: str, stars: int, regret: float, change: int) -> int:
        """Store the transition, once, and give the satisfaction level afterwards."""
        with self._database.transaction() as sql:
            handle, now, rated, ring = self._find(sql, consumer, "satisfaction, rated, buffer")
            level, weights, profit, given = self._trip(
                sql, handle, trip, "level, weights, profit, stars"
            )
            if profit is None:
                raise InputError("this trip has no journey, so it cannot be rated")
            if given not in (None, stars):
                raise InputError(f"this trip has been rated {given} already, and a rating is final")
            if given is None:
                now, after = np.clip(np.array([now, level]) + change, LOWEST, HIGHEST).tolist()
                buffer = np.frombuffer(ring, TRANSITION).copy()
                buffer[rated % KEPT] = level, json.loads(weights), profit, regret, after
                sql.execute(
                    "UPDATE consumers SET satisfaction = ?, rated = ?, buffer = ? WHERE handle = ?",
                    (now, rated + 1, buffer.tobytes(), handle),
                )
                sql.execute(
                    "UPDATE trips SET stars = ? WHERE handle = ? AND id = ?", (stars, handle, trip)
                )
        return int(now)

    def handles(self) -> Ints:
        rows = self._database.query("SELECT handle FROM consumers WHERE profile IS NOT NULL")
        return np.array([handle for (handle,) in rows], np.uint32)

    def accounts(self, handles: Ints) -> list[tuple[str | None, bool]]:
        """Each handle's account, if it was ever given out, and whether it is enrolled."""
        return self._of_each(handles, "account, profile IS NOT NULL")

    def experience(self, handles: Ints) -> Experience:
        rows = self._of_each(
            handles,
            f"ifnull(profile, zeroblob({4 * self._width})), ifnull(satisfaction, {INITIAL}),"
            f" ifnull(rated, 0), ifnull(buffer, zeroblob({KEPT * TRANSITION.itemsize}))",
        )
        profiles, satisfaction, rated, buffers = zip(*rows, strict=True)
        return Experience(
            np.frombuffer(b"".join(profiles), "<f4").reshape(len(rows), -1),
            np.array(satisfaction),
            np.array(rated),
            np.frombuffer(b"".join(buffers), TRANSITION).reshape(len(rows), -1),
        )

    def promoted(self) -> tuple[str, bytes]:
        about = dict(self._database.query("SELECT name, value FROM about"))
        return about.get("policy_id", ""), about.get("policy", b"")

    def promote(self, policy_id: str, policy: bytes) -> None:
        self._database.query(
            "REPLACE INTO about VALUES ('policy_id', ?), ('policy', ?)", policy_id, policy
        )

    def close(self) -> None:
        self._database.close()

    def _of_each(self, handles: Ints, fields: str) -> list[Any]:
        return self._database.query(
            f"SELECT {fields} FROM json_each(?) LEFT JOIN consumers ON handle = value ORDER BY key",
            json.dumps(handles.tolist()),
        )

    def _find(self, sql: Connection, consumer: str, *fields: str) -> Any:
        query = f"SELECT {', '.join(('handle', *fields))} {_ENROLLED}"
        if not (row := sql.execute(query, [account_of(consumer)]).fetchone()):
            raise NotFound("no consumer with this id is enrolled: enrol them first")
        return row

    def _trip(self, sql: Connection, handle: int, trip: str, fields: str) -> Any:
        query = f"SELECT {fields} FROM trips WHERE handle = ? AND id = ?"
        if not (row := sql.execute(query, (handle, trip)).fetchone()):
            raise NotFound(f"none of this consumer's latest {KEPT} trips has this id")
        return row

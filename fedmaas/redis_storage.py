"""The one way in which a role opens a Redis that its replicas share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from fedmaas.errors import InputError, Unavailable

TIMEOUT_SECONDS = 5


class SharedDatabase:
    """Needs Redis 7. Nothing is sent before the first use, so Redis may come up later.

    `kind` says what it holds, such as "run store". Its format's `version` is stamped on the key
    `prefix + "format"`.
    """

    def __init__(self, url: str, kind: str, prefix: str, version: int) -> None:
        self._name, self._prefix, self._version = f"the {kind} in Redis", prefix, version
        self._format_checked = False
        try:
            self._client = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                # Only the caller knows whether a command whose reply was lost may be sent again.
                retry=Retry(NoBackoff(), 0),
            )
            self._client.connection_pool.make_connection()  # Meets unknown options in the URL.
        except (ValueError, TypeError, redis.RedisError):
            # The parser's own message can quote a part of the password.
            raise InputError(
                "cannot read the store's URL: write redis://:PASSWORD@HOST:PORT/DB,"
                " with the password percent-encoded, or leave it out to use SQLite"
            ) from None

    def script(self, source: str) -> Any:
        """A Lua script to call with keys and arguments, inside `using`."""
        return self._client.register_script(source)

    @contextmanager
    def using(self) -> Iterator[Any]:
        """The client. Its failures become `Unavailable`."""
        try:
            if not self._format_checked:
                self._check_format()
            yield self._client
        except redis.RedisError as error:
            self._format_checked = False  # What comes back may be another Redis, or an empty one.
            raise Unavailable(f"cannot use {self._name}: {error}") from None

    def close(self) -> None:
        self._client.close()

    def _check_format(self) -> None:
        found = self._client.set(self._prefix + "format", self._version, nx=True, get=True)
        if isinstance(found, bytes) and int(found) > self._version:
            raise InputError(
                f"{self._name} has format {int(found)}, and this fedmaas reads up to"
                f" {self._version}: upgrade fedmaas"
            )
        self._format_checked = True

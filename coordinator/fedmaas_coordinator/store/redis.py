"""Records in Redis, for coordinators on several machines. Run it with `appendfsync always`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from fedmaas.errors import InputError, Unavailable
from fedmaas_coordinator.store.records import Change

FORMAT = 1
PREFIX = "fedmaas:coordinator:"
TIMEOUT_SECONDS = 5

# KEYS and ARGV run side by side: expectations, then puts, then appends. The counts come last.
# With the shebang, a Redis that is full or read-only refuses the script before its first write.
APPLY = """#!lua
local expects, puts = tonumber(ARGV[#KEYS + 1]), tonumber(ARGV[#KEYS + 2])
for i, key in ipairs(KEYS) do
    if i <= expects then
        if (redis.call('GET', key) or '') ~= ARGV[i] then return 0 end
    elseif i > expects + puts then redis.call('RPUSH', key, ARGV[i])
    elseif ARGV[i] == '' then redis.call('DEL', key)
    else redis.call('SET', key, ARGV[i]) end
end
return 1
"""


class RedisRecords:
    """Needs Redis 7. Nothing is sent before the first call, so Redis may come up later."""

    def __init__(self, url: str) -> None:
        self._format_checked = False
        try:
            self._client = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                # Sent again after a lost reply, a change would be reported as a conflict.
                retry=Retry(NoBackoff(), 0),
            )
            self._client.connection_pool.make_connection()  # Meets unknown options in the URL.
        except (ValueError, TypeError, redis.RedisError):
            # The parser's own message can quote a part of the password.
            raise InputError(
                "cannot read the store's URL: write redis://:PASSWORD@HOST:PORT/DB,"
                " with the password percent-encoded"
            ) from None
        self._apply = self._client.register_script(APPLY)

    def get(self, *keys: str) -> list[bytes]:
        with self._redis() as client:
            return [value or b"" for value in client.mget([PREFIX + key for key in keys])]

    def length(self, log: str) -> int:
        with self._redis() as client:
            return int(client.llen(PREFIX + log))

    def entries(self, log: str, start: int, stop: int) -> list[bytes]:
        with self._redis() as client:
            return list(client.lrange(PREFIX + log, start, stop - 1)) if start < stop else []

    def apply(self, change: Change) -> bool:
        appends = [(log, entry) for log, entries in change.append.items() for entry in entries]
        steps = [*change.expect.items(), *change.put.items(), *appends]
        keys = [PREFIX + key for key, _ in steps]
        values = [value for _, value in steps]
        with self._redis():
            return bool(self._apply(keys, [*values, len(change.expect), len(change.put)]))

    def now(self) -> float:
        with self._redis() as client:
            seconds, microseconds = client.time()
        return float(seconds + microseconds / 1e6)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _redis(self) -> Iterator[Any]:
        try:
            if not self._format_checked:
                self._check_format()
            yield self._client
        except redis.RedisError as error:
            self._format_checked = False  # What comes back may be another Redis, or an empty one.
            raise Unavailable(f"cannot use the run store in Redis: {error}") from None

    def _check_format(self) -> None:
        found = self._client.set(PREFIX + "format", FORMAT, nx=True, get=True)
        if isinstance(found, bytes) and int(found) > FORMAT:
            raise InputError(
                f"the run store in Redis has format {int(found)}, and this fedmaas reads up to"
                f" {FORMAT}: upgrade fedmaas"
            )
        self._format_checked = True

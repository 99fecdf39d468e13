"""Records in Redis, for coordinators on several machines. Run it with `appendfsync always`."""

from fedmaas.redis_storage import SharedDatabase
from fedmaas_coordinator.store.records import Change

FORMAT = 1
PREFIX = "fedmaas:coordinator:"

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
    def __init__(self, url: str) -> None:
        self._database = SharedDatabase(url, "run store", PREFIX, FORMAT)
        self._apply = self._database.script(APPLY)

    def get(self, *keys: str) -> list[bytes]:
        with self._database.using() as client:
            return [value or b"" for value in client.mget([PREFIX + key for key in keys])]

    def length(self, log: str) -> int:
        with self._database.using() as client:
            return int(client.llen(PREFIX + log))

    def entries(self, log: str, start: int, stop: int) -> list[bytes]:
        with self._database.using() as client:
            return list(client.lrange(PREFIX + log, start, stop - 1)) if start < stop else []

    def apply(self, change: Change) -> bool:
        appends = [(log, entry) for log, entries in change.append.items() for entry in entries]
        steps = [*change.expect.items(), *change.put.items(), *appends]
        keys = [PREFIX + key for key, _ in steps]
        values = [value for _, value in steps]
        with self._database.using():
            return bool(self._apply(keys, [*values, len(change.expect), len(change.put)]))

    def now(self) -> float:
        with self._database.using() as client:
            seconds, microseconds = client.time()
        return float(seconds + microseconds / 1e6)

    def close(self) -> None:
        self._database.close()

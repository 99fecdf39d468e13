"""`fedmaas serve coordinator`."""

import asyncio
import socket
from contextlib import ExitStack, closing

from pydantic import Field

from fedmaas.errors import InputError
from fedmaas.privacy.client import KeeperClient
from fedmaas.privacy.terms import MAX_KEEPERS
from fedmaas.rpc.channels import connect
from fedmaas.rpc.config import Address, ServiceSettings
from fedmaas.rpc.roles import Role
from fedmaas.rpc.server import serving
from fedmaas_coordinator.api import Changes, Operations
from fedmaas_coordinator.driver import Driver
from fedmaas_coordinator.hub import Hub
from fedmaas_coordinator.store.records import Records
from fedmaas_coordinator.store.sqlite import SqliteRecords


class Config(ServiceSettings):
    listen: Address = "127.0.0.1:7400"
    """Where to serve gRPC. Port 0 takes any free port."""
    store: str = Field("", repr=False)
    """A Redis URL, such as redis://:PASSWORD@HOST:6379/0. By default, SQLite in the data folder."""
    keepers: tuple[Address, ...] = Field((), max_length=MAX_KEEPERS)
    """The address of each keeper. Every masked round uses them all."""
    instance: str = ""
    """A name that outlives a restart, which then need not wait for its own lease to lapse.
    The default is made of the host's name and the listening address."""
    lease_seconds: float = Field(5, ge=0.5, le=300)
    """How long a standby waits after the leader was last heard from."""
    rejoin_seconds: float = Field(3, ge=0, le=600)
    """How long a new leader lets agents and nodes reconnect before it resumes a run."""


async def serve(config: Config) -> None:
    with ExitStack() as stack:
        records = stack.enter_context(closing(_open_store(config)))
        keepers = [
            KeeperClient(stack.enter_context(connect(address, config.certs, Role.KEEPER)))
            for address in config.keepers
        ]
        hub, changes = Hub(), Changes()
        driver = Driver(
            records,
            hub,
            keepers,
            changes.announce,
            instance=config.instance or f"{socket.gethostname()}/{config.listen}",
            lease_seconds=config.lease_seconds,
            rejoin_seconds=config.rejoin_seconds,
        )
        operations = Operations(records, hub, changes, driver.wake, has_keepers=bool(keepers))
        async with serving(config, Role.COORDINATOR, operations.api, hub.api, ready=driver.healthy):
            # Only now, so that a process which cannot get its port takes nobody's lease.
            try:
                await asyncio.to_thread(driver.run)
            finally:  # Before the server's own drain, which would cut off the round's uploads.
                await asyncio.to_thread(driver.drain, config.drain_seconds)


def _open_store(config: Config) -> Records:
    if not config.store:
        return SqliteRecords(config.data_dir / "runs.db")
    if not config.store.startswith(("redis://", "rediss://", "unix://")):
        raise InputError("store must be a redis:// or rediss:// URL: leave it out to use SQLite")
    from fedmaas_coordinator.store.redis import RedisRecords  # A tenth of a second to import.

    return RedisRecords(config.store)

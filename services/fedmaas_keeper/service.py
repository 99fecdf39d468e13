"""`fedmaas serve keeper`."""

import logging
from contextlib import closing

from pydantic import Field

from fedmaas.rpc.api import Api, Context
from fedmaas.rpc.config import Address, ServiceSettings
from fedmaas.rpc.roles import Role
from fedmaas.rpc.server import serving
from fedmaas.v1.keeper_pb2 import (
    GetPublicKeyRequest,
    GetPublicKeyResponse,
    UnmaskRequest,
    UnmaskResponse,
)
from fedmaas_keeper.keeper import FILE_NAME, MIN_COHORT, Keeper

log = logging.getLogger(__name__)


class Config(ServiceSettings):
    listen: Address = "127.0.0.1:7402"
    """Where to serve gRPC. Port 0 takes any free port."""
    min_cohort: int = Field(default=MIN_COHORT, ge=1)
    """The fewest contributors whose sum it unmasks, whatever a round's terms allow."""


class Servicer:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper

    async def GetPublicKey(self, _: GetPublicKeyRequest, context: Context) -> GetPublicKeyResponse:
        return GetPublicKeyResponse(public_key=self._keeper.public_key())

    def Unmask(self, request: UnmaskRequest, context: Context) -> UnmaskResponse:
        return self._keeper.unmask(request)


async def serve(config: Config) -> None:
    with closing(Keeper(config.data_dir, config.min_cohort)) as keeper:
        log.info("agents must trust this key", extra={"public_key": keeper.public_key().hex()})
        api = Api(
            "fedmaas.v1.KeeperService",
            Servicer(keeper),
            allow={"GetPublicKey": {Role.COORDINATOR}, "Unmask": {Role.COORDINATOR}},
        )
        has_log = (config.data_dir / FILE_NAME).exists
        async with serving(config, Role.KEEPER, api, ready=has_log) as server:
            await server.forever()

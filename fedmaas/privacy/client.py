"""A keeper over gRPC, as a coordinator sees it."""

import re

import grpc

from fedmaas.errors import InputError
from fedmaas.privacy.masking import BadSeal
from fedmaas.v1.keeper_pb2 import GetPublicKeyRequest, UnmaskRequest, UnmaskResponse
from fedmaas.v1.keeper_pb2_grpc import KeeperServiceStub


class KeeperClient:
    """Takes a channel from `fedmaas.rpc.channels.connect`. Raises what the keeper itself would."""

    def __init__(self, channel: grpc.Channel) -> None:
        self._stub = KeeperServiceStub(channel)

    def public_key(self) -> bytes:
        """Asked each time, so that it also tells whether the keeper is up."""
        return self._stub.GetPublicKey(GetPublicKeyRequest()).public_key

    def unmask(self, request: UnmaskRequest) -> UnmaskResponse:
        try:
            return self._stub.Unmask(request)
        except InputError as error:
            blamed = re.fullmatch(r"seal (\d+) (.+)", str(error))
            if blamed and int(blamed[1]) < len(request.seals):
                raise BadSeal(int(blamed[1]), blamed[2]) from None
            raise

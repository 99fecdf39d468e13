"""Messages of any size over the federation stream, in chunks that stay under gRPC's limit."""

from collections.abc import Iterator

from google.protobuf.message import Message
from grpc import StatusCode

from fedmaas.errors import InputError
from fedmaas.rpc.status import StatusError
from fedmaas.v1.federation_pb2 import JoinRequest, JoinResponse

CHUNK_BYTES = 1 << 20


def cut(chunk: JoinRequest | JoinResponse, *parts: bytes | memoryview) -> Iterator[bytes]:
    """Serialised chunks that carry `parts` as one message, with the kind and ticket of `chunk`.

    They are cut as they are sent, so a part that many streams share is held once.
    """
    total = sum(map(len, parts))
    for start in range(0, max(total, 1), CHUNK_BYTES):
        pieces, offset = [], start
        for part in parts:
            pieces.append(memoryview(part)[max(offset, 0) : max(offset + CHUNK_BYTES, 0)])
            offset -= len(part)
        chunk.more = start + CHUNK_BYTES < total
        yield b"".join([opening(chunk, chunk.DATA_FIELD_NUMBER, sum(map(len, pieces))), *pieces])


def opening(message: Message, field: int, length: int) -> bytes:
    """`message` serialised, then the start of a bytes field whose `length` bytes are to follow.

    Setting that field instead would copy it three times, and copies are much of a round's cost.
    """
    prefix = bytearray([field << 3 | 2])  # Protobuf's tag, for a field numbered below 16.
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return message.SerializeToString() + prefix + bytes([length])


class Assembler:
    """Joins a stream's chunks into messages."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._begun: tuple[int, int] | None = None

    def add(self, chunk: JoinRequest | JoinResponse, limit: int) -> bytes | None:
        """The whole message, of at most `limit` bytes, if this chunk ends it."""
        data = chunk.data
        if self._begun not in (None, (chunk.kind, chunk.ticket)):
            raise InputError("a message began before the last one ended: keep its chunks together")
        if len(data) > CHUNK_BYTES or len(self._data) + len(data) > limit:
            raise StatusError(
                StatusCode.RESOURCE_EXHAUSTED,
                f"this message may have {limit:,} bytes, in chunks of at most {CHUNK_BYTES:,}",
            )
        if chunk.more:
            self._begun = (chunk.kind, chunk.ticket)
            self._data += data
            return None
        whole = b"".join((self._data, data)) if self._data else data
        self._data, self._begun = bytearray(), None
        return whole

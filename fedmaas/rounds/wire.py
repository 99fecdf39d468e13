"""A round's messages as the bytes of `rounds.proto`, checked on the way in, and sent in chunks."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from google.protobuf.message import DecodeError, Message
from grpc import StatusCode
from numpy.typing import NDArray

from fedmaas.arrays import Ints, Tensors
from fedmaas.errors import InputError
from fedmaas.rounds.messages import Assignment, Refusal, Roster, Task, Upload
from fedmaas.rpc.status import StatusError
from fedmaas.v1 import rounds_pb2 as pb
from fedmaas.v1.federation_pb2 import JoinRequest, JoinResponse

CHUNK_BYTES = 1 << 20
MAX_ASSIGNMENT_BYTES = 512 << 20
MAX_CONSUMERS = 1_000_000
MAX_HANDLE = 4_000_000  # A coordinator keeps a table by handle.
MAX_ROSTER_BYTES = 4 * MAX_CONSUMERS + (1 << 20)
MAX_NAME = 128
MAX_REFUSAL = 500

M = TypeVar("M", bound=Message)
Chunk = TypeVar("Chunk", JoinRequest, JoinResponse)


def encode_roster(roster: Roster) -> bytes:
    return pb.Roster(
        name=roster.name,
        kind=roster.kind,
        consumers=_pack(roster.consumers),
        simulated=roster.simulated,
        columns=roster.columns,
        traits=roster.traits,
    ).SerializeToString()


def decode_roster(data: bytes) -> Roster:
    roster = parse(pb.Roster, data)
    if not (0 < len(roster.name) <= MAX_NAME and roster.name.isprintable()):
        raise InputError(f"a roster needs a name of 1 to {MAX_NAME} printable characters")
    if roster.kind not in (pb.RUN_KIND_POLICY, pb.RUN_KIND_FORECAST):
        raise InputError("a roster needs a kind: policy or forecast")
    consumers = _handles(roster.consumers, "a roster's consumers")
    columns, traits = tuple(roster.columns), dict(roster.traits)
    return Roster(roster.name, roster.kind, roster.simulated, consumers, columns, traits)


def encode_model(model: Tensors) -> bytes:
    """Protobuf merges messages that are joined, so this can follow any `encode_assignment`."""
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in model.items()}
    return pb.Assignment(model=safetensors.numpy.save(tensors)).SerializeToString()


def encode_assignment(assignment: Assignment) -> bytes:
    """All but the model, which a round's participants share."""
    task = pb.Task(
        cohort=_pack(assignment.task.cohort),
        sample_counts=_pack(assignment.task.sample_counts),
        sample_indices=_pack(assignment.task.sample_indices),
        travellers=_pack(assignment.task.travellers),
        travel_steps=assignment.task.travel_steps,
    )
    message = pb.Assignment(terms=assignment.terms, settings=assignment.settings, task=task)
    return message.SerializeToString()


def decode_assignment(data: bytes) -> Assignment:
    assignment = parse(pb.Assignment, data)
    try:
        model = safetensors.numpy.load(assignment.model)
    except (safetensors.SafetensorError, KeyError):  # The latter: a type that numpy lacks.
        raise InputError("an assignment's model must be safetensors that numpy can hold") from None
    task = Task(
        cohort=_unpack(assignment.task.cohort, "a task's cohort"),
        sample_counts=_unpack(assignment.task.sample_counts, "a task's sample_counts"),
        sample_indices=_unpack(assignment.task.sample_indices, "a task's sample_indices"),
        travellers=_unpack(assignment.task.travellers, "a task's travellers"),
        travel_steps=assignment.task.travel_steps,
    )
    # A part of a message keeps the whole alive, and terms may be held long after their model.
    terms = pb.RoundTerms()
    terms.CopyFrom(assignment.terms)
    return Assignment(terms, assignment.settings, model, task)


def encode_upload(upload: Upload, terms: pb.RoundTerms) -> bytes:
    return pb.Upload(
        vector=_pack(upload.vector, _vector_type(terms)),
        contributors=_pack(upload.contributors),
        seals=upload.seals,
        spent=_pack(upload.spent),
        buffer_lengths=_pack(upload.buffer_lengths),
    ).SerializeToString()


def decode_upload(data: bytes, terms: pb.RoundTerms) -> Upload:
    upload = parse(pb.Upload, data)
    vector = _unpack(upload.vector, "an upload's vector", _vector_type(terms))
    contributors = _handles(upload.contributors, "an upload's contributors")
    if len(contributors) and (len(vector), len(upload.seals)) != _shape(terms):
        raise InputError(
            "an upload has {} values and {} seals, but the terms ask for {} and {}".format(
                len(vector), len(upload.seals), *_shape(terms)
            )
        )
    spent = _handles(upload.spent, "an upload's spent")
    buffer_lengths = _unpack(upload.buffer_lengths, "an upload's buffer_lengths")
    return Upload(vector, contributors, tuple(upload.seals), spent, buffer_lengths)


def max_upload_bytes(terms: pb.RoundTerms) -> int:
    """The vector, three arrays over consumers, and room for the seals."""
    return 4 * _shape(terms)[0] + 3 * 4 * MAX_CONSUMERS + (64 << 10)


def encode_refusal(refusal: Refusal) -> bytes:
    return pb.Refusal(reason=refusal.reason, message=str(refusal)[:MAX_REFUSAL]).SerializeToString()


def decode_refusal(data: bytes) -> Refusal:
    refusal = parse(pb.Refusal, data)
    # The text is another party's, and ends up in operators' terminals.
    text = "".join(c if c.isprintable() else " " for c in refusal.message[:MAX_REFUSAL])
    return Refusal(refusal.reason, text)


def parse(message_type: type[M], data: bytes) -> M:
    try:
        return message_type.FromString(data)
    except DecodeError:
        raise InputError(f"the chunks do not make a valid {message_type.__name__}") from None


def chunks(chunk_type: type[Chunk], kind: Any, *parts: bytes, ticket: int = 0) -> Iterator[Chunk]:
    """One message, given as parts. They are cut as they are sent, so a shared part is held once."""
    left = sum(map(len, parts))
    if left <= CHUNK_BYTES:
        yield chunk_type(kind=kind, ticket=ticket, data=b"".join(parts))
        return
    for part in parts:
        for start in range(0, len(part), CHUNK_BYTES):
            data = part[start : start + CHUNK_BYTES]
            left -= len(data)
            yield chunk_type(kind=kind, ticket=ticket, more=left > 0, data=data)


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


def _shape(terms: pb.RoundTerms) -> tuple[int, int]:
    """The number of values and of seals in an upload."""
    return sum(block.length for block in terms.blocks), len(terms.keepers)


def _vector_type(terms: pb.RoundTerms) -> str:
    return "<u4" if terms.keepers else "<f4"


def _pack(values: NDArray[Any], dtype: str = "<u4") -> bytes:
    return np.asarray(values, dtype).tobytes()


def _unpack(data: bytes, what: str, dtype: str = "<u4") -> NDArray[Any]:
    if len(data) % 4:
        raise InputError(f"{what} must be whole 4-byte values, not {len(data)} bytes")
    return np.frombuffer(data, dtype).copy()


def _handles(data: bytes, what: str) -> Ints:
    handles = _unpack(data, what)
    if len(handles) > MAX_CONSUMERS:
        raise InputError(f"{what} number over {MAX_CONSUMERS:,}: share them among more agents")
    if handles.max(initial=0) > MAX_HANDLE:
        raise InputError(f"{what} have a handle above {MAX_HANDLE:,}: number them from 0")
    if len(handles) > 1 and not np.diff(np.sort(handles)).all():
        raise InputError(f"{what} name a consumer twice")
    return handles

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedmaas.errors import InputError
from fedmaas.rounds.chunks import CHUNK_BYTES, Assembler, cut, opening
from fedmaas.rpc.status import StatusError
from fedmaas.v1.federation_pb2 import JoinRequest


@given(st.lists(st.sampled_from([0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, 2_500_000]), max_size=3))
def test_chunks_join_to_the_message_and_only_at_the_last(sizes):
    parts = [(bytes(range(251)) * (size // 251 + 1))[:size] for size in sizes]
    assembler, chunks = Assembler(), cut(JoinRequest(kind=2, ticket=5), *parts)
    *early, last = (assembler.add(JoinRequest.FromString(chunk), sum(sizes)) for chunk in chunks)
    assert early == [None] * len(early)
    assert last == b"".join(parts)


@pytest.mark.parametrize("length", [1, 127, 128, 16_383, 16_384, 2**21 - 1, 2**21])
def test_an_opening_and_its_bytes_are_what_protobuf_writes(length):
    data = bytes(length)
    written = opening(JoinRequest(ticket=5), JoinRequest.DATA_FIELD_NUMBER, length) + data
    assert written == JoinRequest(ticket=5, data=data).SerializeToString()


def test_chunks_past_the_limit_or_out_of_turn_are_refused():
    assembler = Assembler()
    assembler.add(JoinRequest(kind=2, more=True, data=b"abc"), 5)
    with pytest.raises(StatusError, match="5 bytes"):
        assembler.add(JoinRequest(kind=2, more=True, data=b"abc"), 5)
    with pytest.raises(InputError, match="together"):
        assembler.add(JoinRequest(kind=1), 5)

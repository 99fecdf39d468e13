"""What makes a round's terms well formed, and the digest that seals are bound to."""

import hashlib
from collections.abc import Iterable, Iterator

from fedmaas.errors import InputError
from fedmaas.v1.rounds_pb2 import Block, RoundTerms

KEY_BYTES = 32
MAX_BLOCKS = 64
MAX_KEEPERS = 8
MAX_LENGTH = 2**22
MAX_NAME = 128
MAX_NORM_BOUND = 2**24
"""A float32 has no finer steps, and the squares of a block add up exactly in 64 bits."""


def vector_length(blocks: Iterable[Block]) -> int:
    return sum(block.length for block in blocks)


def spans(blocks: Iterable[Block]) -> Iterator[tuple[Block, slice]]:
    """Each block with its place in the vector."""
    start = 0
    for block in blocks:
        yield block, slice(start, start + block.length)
        start += block.length


def digest(terms: RoundTerms) -> bytes:
    return hashlib.sha256(terms.SerializeToString(deterministic=True)).digest()


def check_form(terms: RoundTerms) -> None:
    """Raise `InputError` unless these can be the terms of a masked round."""
    blocks, keepers = terms.blocks, terms.keepers
    rules = {
        f"a run id of 1 to {MAX_NAME} characters": 1 <= len(terms.run_id) <= MAX_NAME,
        "a round from 1 to 2^63 - 1": 1 <= terms.round < 2**63,
        f"1 to {MAX_BLOCKS} blocks": 1 <= len(blocks) <= MAX_BLOCKS,
        "blocks with different names": len({block.name for block in blocks}) == len(blocks),
        f"1 to {MAX_LENGTH:,} values": 1 <= vector_length(blocks) <= MAX_LENGTH,
        f"norm bounds up to {MAX_NORM_BOUND:,}": all(
            block.norm_bound <= MAX_NORM_BOUND for block in blocks
        ),
        f"1 to {MAX_KEEPERS} keepers": 1 <= len(keepers) <= MAX_KEEPERS,
        "keepers with different keys": len(set(keepers)) == len(keepers),
        f"keys of {KEY_BYTES} bytes": all(len(key) == KEY_BYTES for key in keepers),
    }
    for rule, holds in rules.items():
        if not holds:
            raise InputError(f"the terms of a masked round must have {rule}")

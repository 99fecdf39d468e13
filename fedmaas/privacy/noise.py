"""Exact discrete Gaussian noise, from OpenDP's sampler and its cryptographic generator."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian
from opendp.metrics import l2_distance
from opendp.mod import enable_features

from fedmaas.privacy.terms import spans, vector_length
from fedmaas.v1.rounds_pb2 import Block

enable_features("contrib")


def discrete_gaussian(length: int, scale: float) -> NDArray[np.int64]:
    """(length,) independent integers, each with a chance in proportion to exp(-x^2 / 2 scale^2)."""
    integers = vector_domain(atom_domain(T="i64"))
    add_noise = make_gaussian(integers, l2_distance(T="i64"), float(scale))
    return np.array(add_noise(np.zeros(length, np.int64)), np.int64)


def round_noise(blocks: Sequence[Block]) -> NDArray[np.uint32]:
    """One keeper's (length,) noise for a round, modulo 2^32."""
    noise = np.zeros(vector_length(blocks), np.uint32)
    for block, span in spans(blocks):
        if block.noise_scale and block.length:
            noise[span] = discrete_gaussian(block.length, block.noise_scale).astype(np.uint32)
    return noise

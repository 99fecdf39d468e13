"""Small private rounds for the tests of each party."""

import numpy as np

from fedmaas.privacy.masking import mask
from fedmaas.privacy.summing import MaskedSum
from fedmaas.privacy.terms import vector_length
from fedmaas.rounds.messages import Upload
from fedmaas.v1.rounds_pb2 import Block, RoundTerms


def terms_for(*keys, length=8, norm_bound=1000, noise_scale=0, **fields):
    block = Block(name="critic", length=length, norm_bound=norm_bound, noise_scale=noise_scale)
    defaults = {"run_id": "run", "round": 1, "min_cohort": 2, "blocks": [block], "keepers": keys}
    return RoundTerms(**defaults | fields)


def upload_of(terms, total=None, contributors=1):
    if total is None:
        total = np.zeros(vector_length(terms.blocks), np.uint32)
    vector, seals = mask(total, contributors, terms)
    return Upload(vector, np.arange(contributors, dtype=np.uint32), seals)


def sum_of(terms, agents=3):
    """Of so many agents, each with one consumer who uploads zeros."""
    masked = MaskedSum(terms)
    for agent in range(agents):
        masked.add(f"agent-{agent}", upload_of(terms))
    return masked

from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedmaas.errors import InputError
from fedmaas.privacy.calibration import calibrate
from fedmaas.privacy.clipping import clip_and_sum
from fedmaas.privacy.masking import expand, mask
from fedmaas.privacy.noise import discrete_gaussian
from fedmaas.privacy.summing import MaskedSum, unmask
from fedmaas.v1.keeper_pb2 import UnmaskResponse
from fedmaas.v1.rounds_pb2 import Block
from fedmaas_keeper.keeper import Keeper
from tests.privacy.rounds import sum_of, terms_for, upload_of

# The noise is never seeded, so each test of its distribution fails by chance once in 10^9 runs.
CHANCE = 1e-9


@pytest.fixture
def keepers():
    with closing(Keeper(None)) as first, closing(Keeper(None)) as second:
        yield first, second


def keys(keepers):
    return [keeper.public_key() for keeper in keepers]


def answers(keepers, masked):
    return [k.unmask(request) for k, request in zip(keepers, masked.requests(), strict=True)]


@given(st.data(), st.lists(st.integers(1, 5), min_size=1, max_size=8), st.integers(1, 3))
def test_the_sum_is_exact_for_any_dropouts_and_any_order(data, hosted, count):
    with ExitStack() as stack:
        keepers = [stack.enter_context(closing(Keeper(None, 1))) for _ in range(count)]
        blocks = calibrate({"a": 11, "b": 3}, {"a": 1, "b": 1}, None, sum(hosted), count)
        terms = terms_for(*keys(keepers), blocks=blocks, min_cohort=1)
        rng = np.random.default_rng(sum(hosted))
        rows = [rng.standard_normal((n, 14), np.float32) for n in hosted]
        uploads = [upload_of(terms, clip_and_sum(each, blocks), len(each)) for each in rows]
        arrived = data.draw(st.lists(st.sampled_from(range(len(hosted))), min_size=1, unique=True))

        masked, in_order = MaskedSum(terms), MaskedSum(terms)
        for agent, other in zip(arrived, sorted(arrived), strict=True):
            masked.add(str(agent), uploads[agent])
            in_order.add(str(other), uploads[other])
        responses = answers(keepers, masked)

    assert masked.requests() == in_order.requests()
    assert masked.total.tobytes() == in_order.total.tobytes()
    cohort = np.concatenate([rows[agent] for agent in arrived])
    assert {response.contributors for response in responses} == {len(cohort), masked.contributors}
    exact = clip_and_sum(cohort, blocks).view(np.int32) / blocks[0].norm_bound
    assert np.array_equal(unmask(masked.total, responses, blocks), exact)


def test_each_keeper_adds_the_full_noise_of_each_block(keepers):
    blocks = calibrate({"a": 2000, "b": 2000, "c": 5}, {"a": 0.8, "b": 0.2}, 0.1, 3, 2)
    masked = sum_of(terms_for(*keys(keepers), blocks=blocks))
    noise = unmask(masked.total, answers(keepers, masked), blocks)
    for values, rho in ((noise[:2000], 0.08), (noise[2000:4000], 0.02)):
        spread = values @ values / (2 / (2 * rho))
        assert stats.chi2.ppf(CHANCE, 2000) < spread < stats.chi2.isf(CHANCE, 2000)
    assert not noise[4000:].any()


def test_the_noise_is_a_discrete_gaussian_not_a_rounded_one():
    """At this scale a rounded Gaussian is zero 68% of the time, and the discrete one 79%."""
    zeros = int((discrete_gaussian(4000, 0.5) == 0).sum())
    chance = 1 / np.exp(-2.0 * np.arange(-9, 10) ** 2).sum()
    assert stats.binomtest(zeros, 4000, chance).pvalue > CHANCE


def test_an_upload_stays_uniform_while_one_keeper_is_honest(keepers):
    terms = terms_for(*keys(keepers), length=20_000)
    masked = MaskedSum(terms)
    masked.add("agent", upload_of(terms, contributors=2))
    colluding = np.frombuffer(keepers[0].unmask(masked.requests()[0]).vector, np.uint32)
    counts = np.bincount((masked.total - colluding).view(np.uint8), minlength=256)
    assert stats.chisquare(counts).pvalue > CHANCE


def test_masks_are_fresh_and_are_aes_256_in_counter_mode(keepers):
    terms = terms_for(*keys(keepers))
    assert not np.array_equal(upload_of(terms).vector, upload_of(terms).vector)
    assert expand(bytes(32), 4).tobytes().hex() == "dc95c078a2408989ad48a21492842087"


def test_nothing_is_passed_off_as_masked_without_a_keeper():
    with pytest.raises(InputError, match="keepers"):
        mask(np.zeros(8, np.uint32), 1, terms_for())


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"vector": np.zeros(9, np.uint32)}, "must be 8 uint32"),
        ({"vector": np.zeros(8, np.float32)}, "must be 8 uint32"),
        ({"seals": ()}, "one seal"),
        ({"seals": (b"short", b"short")}, "one seal"),
        ({"contributors": np.arange(0)}, "no contributors"),
        ({"contributors": np.arange(125)}, "overflow"),
    ],
)
def test_a_malformed_upload_leaves_the_sum_as_it_was(keepers, change, fault):
    terms = terms_for(*keys(keepers), norm_bound=2**24)
    masked = sum_of(terms)
    with pytest.raises(InputError, match=f"upload of late .*{fault}"):
        masked.add("late", replace(upload_of(terms), **change))
    assert masked.contributors == 3
    assert not unmask(masked.total, answers(keepers, masked), terms.blocks).any()


def test_neither_an_upload_nor_a_sender_is_counted_twice(keepers):
    terms = terms_for(*keys(keepers))
    masked, upload = MaskedSum(terms), upload_of(terms)
    masked.add("a", upload)
    for sender, again in (("b", upload), ("a", upload_of(terms))):
        with pytest.raises(InputError, match="repeats"):
            masked.add(sender, again)


def test_a_damaged_sum_never_reaches_the_model(keepers):
    blocks = [Block(name="a", length=50, norm_bound=1000, noise_scale=5000)]
    masked = sum_of(terms_for(*keys(keepers), blocks=blocks))
    responses = answers(keepers, masked)
    flipped = masked.total.copy()
    flipped[7] ^= 1 << 28
    for total, given_responses in (
        (flipped, responses),
        (masked.total, responses[:1]),
        (masked.total, [responses[0], UnmaskResponse(contributors=3)]),
        (masked.total, []),
    ):
        with pytest.raises(InputError):
            unmask(total, given_responses, blocks)

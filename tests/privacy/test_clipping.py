import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedmaas.errors import InputError
from fedmaas.privacy.accounting import blocks_rho
from fedmaas.privacy.calibration import calibrate
from fedmaas.privacy.clipping import clip_and_sum
from fedmaas.privacy.terms import MAX_NORM_BOUND, spans
from fedmaas.v1.rounds_pb2 import Block

LENGTHS = {"critic": 1500, "actor": 30, "figures": 4}


def two_blocks(first=1000, second=1000):
    return [Block(length=2, norm_bound=first), Block(length=5, norm_bound=second)]


def signed(rows, blocks):
    return clip_and_sum(rows, blocks).view(np.int32).tolist()


@given(st.data(), st.sampled_from([32, 64]), st.tuples(*[st.integers(0, MAX_NORM_BOUND)] * 2))
def test_no_row_of_any_floats_passes_a_norm_bound(data, width, bounds):
    rows = data.draw(arrays(f"float{width}", (20, 7), elements=st.floats(width=width)))
    blocks = two_blocks(*bounds)
    for row in rows:
        integers = signed(row[None], blocks)
        for block, span in spans(blocks):
            assert sum(value**2 for value in integers[span]) <= block.norm_bound**2


def test_rows_on_the_bound_itself_stay_within_it():
    """These lie just outside the bound in exact arithmetic, and just inside in floating point."""
    blocks = [Block(length=4, norm_bound=MAX_NORM_BOUND)]
    for tiny in np.arange(1, 40) / MAX_NORM_BOUND:
        integers = signed(np.array([[1, tiny, 0, 0]]), blocks)
        assert (MAX_NORM_BOUND - 4) ** 2 < sum(v**2 for v in integers) <= MAX_NORM_BOUND**2


def test_each_block_is_clipped_on_its_own_and_a_short_one_is_left_alone():
    row = np.array([[30, -40, 0.25, -0.5, 0, 0, 0]], np.float32)
    assert signed(row, two_blocks()) == [600, -800, 250, -500, 0, 0, 0]


@given(arrays(np.float32, (9, 7), elements=st.floats(-3, 3, width=32)), st.integers(0, 9))
def test_hosting_consumers_together_changes_nothing(rows, cut):
    apart = clip_and_sum(rows[:cut], two_blocks()) + clip_and_sum(rows[cut:], two_blocks())
    assert np.array_equal(clip_and_sum(rows, two_blocks()), apart)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("at", [0, 6])
def test_a_non_finite_row_counts_as_zeros(bad, at):
    rows = np.full((3, 7), 0.25, np.float32)
    rows[1, at] = bad
    assert signed(rows, two_blocks()) == [500] * 7


def test_rows_of_another_length_are_refused():
    with pytest.raises(InputError, match="rows of 7 values"):
        clip_and_sum(np.zeros((1, 8)), two_blocks())


@given(
    st.floats(1e-4, 100),
    st.tuples(st.floats(0.01, 1), st.floats(0.01, 1), st.just(0) | st.floats(0.01, 1)),
    st.integers(1, 50_000),
    st.integers(1, 3),
)
def test_calibration_spends_the_budget_and_no_more(rho, shares, cohort, keepers):
    blocks = calibrate(LENGTHS, dict(zip(LENGTHS, shares, strict=True)), rho, cohort, keepers)
    assert blocks_rho(blocks) <= rho
    for block, share in zip(blocks, shares, strict=True):
        assert blocks_rho([block]) == pytest.approx(rho * share / sum(shares), rel=0.01)
        assert cohort * block.norm_bound + 12 * math.sqrt(keepers) * block.noise_scale < 2**31


def test_a_block_without_a_share_is_zeros_and_gets_no_noise():
    blocks = calibrate(LENGTHS, {"critic": 1, "actor": 0}, 0.01, 10, 1)
    assert [(block.norm_bound, block.noise_scale) for block in blocks[1:]] == [(0, 0), (0, 0)]
    assert not clip_and_sum(np.ones((3, 1534), np.float32), blocks)[1500:].any()


def test_the_largest_cohort_can_all_push_one_way_without_overflow():
    blocks = calibrate({"x": 1}, {"x": 1}, None, 4096, 1)
    for sign in (1, -1):
        rows = np.full((4096, 1), 9 * sign, np.float32)
        assert signed(rows, blocks) == [sign * 4096 * blocks[0].norm_bound]


@pytest.mark.parametrize(("rho", "cohort"), [(0.01, 10**7), (None, 10**7), (1e-13, 10)])
def test_settings_that_could_overflow_are_refused(rho, cohort):
    with pytest.raises(InputError, match=r"critic block .* overflow 32 bits: choose"):
        calibrate(LENGTHS, {"critic": 1}, rho, cohort, 1)


@pytest.mark.parametrize(
    "shares", [{}, {"critic": 0}, {"critic": 2, "actor": -1}, {"critic": math.nan}, {"crtic": 1}]
)
def test_meaningless_shares_are_refused(shares):
    with pytest.raises(InputError, match="share"):
        calibrate(LENGTHS, shares, 0.01, 10, 1)


@pytest.mark.parametrize(("length", "rho"), [(2**20 + 1, 0.01), (2**22 + 1, None)])
def test_a_model_that_no_keeper_would_unmask_is_refused_at_the_start(length, rho):
    calibrate({"critic": length - 1}, {"critic": 1}, rho, 10, 1)
    with pytest.raises(InputError, match="smaller model"):
        calibrate({"critic": length}, {"critic": 1}, rho, 10, 1)

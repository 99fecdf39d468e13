import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedmaas.learning.sparse import multiply

sizes = st.sampled_from([3, 64, 100, 128, 192])


@given(
    rows=st.integers(0, 130),
    inner=sizes,
    columns=sizes,
    density=st.sampled_from([0, 0.1, 0.5, 1]),
    orders=st.sampled_from(["CC", "CF", "FC"]),
)
def test_the_product_equals_numpys(rows, inner, columns, density, orders):
    rng = np.random.default_rng(rows)
    left = rng.normal(size=(rows, inner)) * (rng.random((rows, inner)) < density)
    right = rng.normal(size=(inner, columns))
    found = multiply(left.astype("f4", orders[0]), right.astype("f4", orders[1]))
    np.testing.assert_allclose(found, left @ right, atol=1e-4)


def test_the_product_fills_its_place_and_nothing_around_it():
    around = np.full(20 * 64 + 2, 7, np.float32)
    multiply(np.ones((20, 128), "f4"), np.ones((128, 64), "f4"), around[1:-1].reshape(20, 64))
    assert around.tolist() == [7, *[128] * (20 * 64), 7]


def test_not_a_number_is_not_skipped_as_if_it_were_zero():
    left = np.zeros((16, 64), np.float32)
    left[3, 63] = np.nan
    spoilt = np.isnan(multiply(left, np.ones((64, 64), np.float32)))
    assert spoilt[3].all()
    assert spoilt.sum() == 64


@pytest.mark.parametrize(
    ("right", "out"),
    [
        ((128, 64), None),
        ((64, 64), np.empty((8, 64), "f4")),
        ((64, 64), np.empty((64, 16), "f4").T),
    ],
)
def test_arrays_that_do_not_fit_are_refused(right, out):
    with pytest.raises(ValueError, match="cannot be written"):
        multiply(np.ones((16, 64), "f4"), np.ones(right, "f4"), out)

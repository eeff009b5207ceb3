import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from howold.ages import Calibration, Distribution

AGES = np.arange(101)


def bell(mean, spread):
    return Distribution(np.exp(-((AGES - mean) ** 2) / (2 * spread**2)))


def certain(age):
    return Distribution(age == AGES)


distributions = st.builds(
    lambda a, b, share: Distribution(share * a.probabilities + (1 - share) * b.probabilities),
    *[st.builds(bell, st.floats(0, 100), st.floats(0.3, 30))] * 2,
    st.floats(0, 1),
)
levels = st.floats(0.01, 0.999)


def test_known_values():
    uniform = Distribution(np.ones(101))
    assert uniform.age == pytest.approx(50)
    assert uniform.interval(0.9) == pytest.approx((4.55, 95.45))
    assert uniform.probability_over(18) == pytest.approx(83 / 101)
    assert certain(30).age == 30


def test_being_18_counts_as_over_18():
    assert certain(18).probability_over(18) == 1
    assert certain(17).probability_over(18) == 0
    assert certain(0).probability_over(0) == 1


@given(distributions, levels, levels)
def test_intervals_nest_around_the_age(distribution, a, b):
    (low, high), (wide_low, wide_high) = distribution.interval(min(a, b)), distribution.interval(max(a, b))
    assert 0 <= wide_low <= low <= distribution.age <= high <= wide_high <= 100


@given(distributions, st.integers(1, 100), st.floats(0.001, 0.4))
def test_probabilities_and_intervals_agree(distribution, age, rate):
    assert distribution.probability_over(age) == pytest.approx(distribution.probabilities[age:].sum(), abs=1e-9)
    low, high = distribution.interval(1 - 2 * rate)
    if min(abs(low - age + 0.5), abs(high - age + 0.5)) > 1e-6:
        assert (distribution.probability_over(age) >= 1 - rate) == (low > age - 0.5)
        assert (distribution.probability_over(age) <= rate) == (high < age - 0.5)


@given(distributions, st.floats(1, 3))
def test_stretching_never_narrows(distribution, factor):
    (low, high), (new_low, new_high) = distribution.interval(), distribution.stretched(factor).interval()
    assert new_low <= low + 1 and new_high >= high - 1  # to within a bin


def test_stretching_scales_the_width_and_keeps_the_age():
    stretched = bell(40, 5).stretched(1.5)
    assert stretched.age == pytest.approx(40)
    assert stretched.interval() == pytest.approx(bell(40, 7.5).interval(), abs=0.05)


def test_widening_follows_the_band_and_the_lack_of_detail():
    widening = Calibration([20, 60], [], [1, 2], blur_slope=0.5, smooth=True)

    def width(age, detail):
        return np.ptp(widening(bell(age, 4), detail).interval())

    assert width(60, 16) == pytest.approx(2 * width(20, 16), rel=0.01)
    assert width(20, 2) == pytest.approx(2 * width(20, 16), rel=0.01)
    assert np.isfinite(width(20, 0))


@pytest.mark.parametrize("weights", [[1.0] * 100, [0.0] * 101, [np.nan] * 101, [np.inf] * 101, [-1] + [1] * 100])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="101 finite weights"):
        Distribution(weights)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("interval", [90]), ("interval", [np.nan]), ("probability_over", [-1])],
)
def test_bad_arguments_are_refused(method, arguments):
    with pytest.raises(ValueError, match="must be"):
        getattr(bell(30, 5), method)(*arguments)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from howold.datasets import DataSet, Sample
from howold.scoring import score
from howold.scoring.bootstrap import holm, p_value, resampled_means
from howold.scoring.predictions import Predictions, Run


def scored(samples, **models):
    """Each model is a list of ages, or of (age, low, high)."""
    predictions = {}
    for name, answers in models.items():
        real = np.array([a if isinstance(a, tuple) else (a, None, None) for a in answers], dtype=float)
        predictions[name] = Predictions(real, np.full_like(real, np.nan), ["empty"] * len(samples))
    return score(Run(DataSet("made", None, samples, "made up"), predictions, []))


def aged(ages, people=None):
    return [Sample(str(n), float(age), person=people and people[n]) for n, age in enumerate(ages)]


def figures(samples, answers):
    return scored(samples, model=answers).as_json()["model"]


def test_a_worked_example():
    found = figures(aged([10, 20, 30, 40]), [12, 18, 35, 46])
    expected = {"mae": 3.75, "mse": 17.25, "mape": 15.417, "mbe": 2.75, "r2": 0.862, "ccc": 0.94519, "within_5": 75}
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=5e-4)
    assert found["cumulative_score"][:7] == [0, 0, 50, 50, 50, 75, 100]


@given(
    st.lists(
        st.tuples(st.integers(1, 100), st.floats(0, 100)),
        min_size=3,
        max_size=30,
        unique_by=(lambda p: p[0], lambda p: round(p[1])),
    )
)
def test_metrics_agree_with_scikit_learn_and_scipy(pairs):
    truth, age = np.array(pairs).T
    found = figures(aged(truth), age)
    ccc = 2 * stats.pearsonr(truth, age)[0] * truth.std() * age.std()
    expected = {
        "mae": metrics.mean_absolute_error(truth, age),
        "rmse": metrics.root_mean_squared_error(truth, age),
        "mape": 100 * metrics.mean_absolute_percentage_error(truth, age),
        "r2": metrics.r2_score(truth, age),
        "ccc": ccc / (truth.var() + age.var() + (age - truth).mean() ** 2),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_age_zero_is_left_out_of_mape_only():
    found = figures(aged([0, 10]), [1, 12])
    assert (found["mape"], found["counts"]["mape"], found["mae"]) == (20, 1, 1.5)


def test_what_is_undefined_is_null():
    found = figures(aged([30.1, 30.1]), [35.1, None])
    assert (found["r2"], found["epsilon"], found["interval_coverage"]) == (None, None, None)
    assert (found["n"], found["coverage"], found["within_5"]) == (1, 0.5, 100)


def test_epsilon_floors_the_spread():
    samples = [Sample("a", apparent_age=30, apparent_std=4), Sample("b", apparent_age=5, apparent_std=0)]
    assert figures(samples, [34, 5.162])["epsilon"] == pytest.approx(0.39347, abs=1e-5)


def test_bands_get_group_accuracy_and_no_mae():
    samples = [Sample(str(n), band=band) for n, band in enumerate([(0, 2), (8, 12), (15, 20), (25, 32)])]
    found = figures(samples, [2.9, 14, 40, 23])
    assert (found["mae"], found["exact"], found["one_off"]) == (None, 50, 75)
    assert found["counts"]["minors_passed"] == 2  # 15-20 holds both minors and adults


def test_intervals_and_challenge_25():
    found = figures(aged([17, 17, 18, 40]), [(25, 17, 30), (24.9, 18, 30), (20, 15, 25), (40, 35, 45)])
    assert (found["interval_coverage"], found["minors_passed"], found["adults_challenged"]) == (75, 50, 50)


def test_the_bootstrap_agrees_with_scipy():
    errors = np.random.default_rng(1).exponential(4, 300)
    expected = stats.bootstrap((errors,), np.mean, method="percentile", rng=0).confidence_interval
    assert figures(aged([10] * 300), 10 + errors)["intervals"]["mae"] == pytest.approx(list(expected), abs=0.06)


def test_more_photos_of_the_same_people_do_not_narrow_an_interval():
    ages, people = list(30 + np.random.default_rng(1).normal(0, 5, 40)), [f"p{n}" for n in range(40)]
    once, tenfold = (figures(aged([30] * 40 * k, people * k), ages * k)["intervals"]["mae"] for k in (1, 10))
    assert tenfold == pytest.approx(once)


@pytest.mark.parametrize("count", [8, 200])
def test_p_values_agree_with_students_t(count):
    differences = np.random.default_rng(2).normal(2 / count**0.5, 1, count)
    draws = resampled_means({"d": differences}, np.arange(count))["d"]
    assert p_value(draws, count) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue, rel=0.25)


def test_holm_adjusts_in_steps():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_only_real_differences_are_called_real():
    a, b, c = 40 + np.random.default_rng(3).normal(0, [[4], [4], [8]], (3, 400))
    verdicts = {frozenset((c.first, c.second)): c.is_real for c in scored(aged([40] * 400), a=a, b=b, c=c).comparisons}
    assert verdicts == {frozenset("ab"): False, frozenset("ac"): True, frozenset("bc"): True}


def test_one_person_gives_no_interval():
    assert figures(aged([20] * 9, ["p"] * 9), range(20, 29))["intervals"] == {}


def test_skipping_hard_pictures_gains_no_rank():
    scores = scored(aged([20, 30, 80]), picky=[22, 32, None], steady=[21, 31, 60], silent=[None] * 3)
    assert list(scores.models) == ["steady", "picky", "silent"]
    assert [model.on_common.value for model in scores.models.values()] == [1, 2, None]

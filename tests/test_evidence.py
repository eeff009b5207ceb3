"""The false-accept rate keeps its promise, and a model without evidence decides nothing."""

import json

import numpy as np
import pytest
from conftest import HOPPER, run
from hypothesis import given
from hypothesis import strategies as st

import howold
from howold.ages import Answer, Distribution, Evidence, HeldOut, Point
from howold.network import BUNDLED


def evidence_of(ages, said, people=None):
    faces = zip(range(len(ages)) if people is None else people, ages, map(Point, said), strict=True)
    return Evidence([HeldOut.of("simulated", faces)])


def decision(evidence, estimate, limit=18, rate=0.01):
    return Answer(estimate, evidence=evidence, uncorrected=estimate).ruling(limit, rate).decision


TEENS = [13, 14, 15, 16, 17] * 20


@pytest.mark.parametrize("rate", [0.01, 0.05])
@pytest.mark.parametrize(("side", "youngest", "bias"), [("over", 13, 6), ("under", 18, -6)])
def test_a_biased_model_keeps_the_rate_and_wastes_little_of_it(side, youngest, bias, rate):
    rng, shares = np.random.default_rng(0), []
    for _ in range(150):
        ages = youngest + np.arange(600) % 5
        said = ages + rng.normal(bias, 4, 600)
        evidence = evidence_of(ages[:400], said[:400])
        shares.append(np.mean([decision(evidence, Point(age), rate=rate) == side for age in said[400:]]))
    assert 0.7 * rate < np.mean(shares) < 1.1 * rate  # the simulation's own error is about 7% of the rate


def test_a_rate_needs_enough_people():
    assert decision(evidence_of(TEENS, TEENS), Point(60)) == "over"
    assert decision(evidence_of(TEENS, TEENS), Point(60), rate=0.005) == "undetermined"
    assert decision(evidence_of(TEENS[:95], TEENS[:95]), Point(60)) == "undetermined"
    assert decision(evidence_of(TEENS[:95], TEENS[:95]), Point(60), rate=0.05) == "over"


def test_evidence_holds_only_for_its_own_ages():
    evidence = evidence_of(TEENS, TEENS)
    assert decision(evidence, Point(60), limit=21) == decision(evidence, Point(3)) == "undetermined"
    assert decision(evidence_of([13] * 500, [13] * 500), Point(60)) == "undetermined"
    assert decision(evidence_of([17] * 99, [17] * 99), Point(60)) == "over"  # the hardest age stands for the others


def test_many_photos_of_a_few_people_are_no_evidence():
    assert decision(evidence_of(TEENS * 5, TEENS * 5, people=np.arange(500) % 7), Point(60)) == "undetermined"


def test_a_few_more_teenagers_can_only_tighten_a_check():
    evidence = evidence_of(TEENS, [age + 5 for age in TEENS])
    easy, hard = (evidence.with_set(evidence_of([17] * 200, [said] * 200).sets[0]) for said in (10, 30))
    few = evidence.with_set(evidence_of([16], [30]).sets[0])
    assert [decision(easy, Point(age)) for age in (21, 23)] == ["undetermined", "over"]
    assert [decision(e, Point(age)) for e in (hard, few) for age in (29, 31)] == ["undetermined", "over"] * 2


@given(st.floats(0, 100), st.floats(0.3, 15), st.floats(-20, 20), st.sampled_from([0.01, 0.05, 0.3]))
def test_a_correction_never_loosens_a_decision_or_contradicts_it(age, scale, shift, rate):
    evidence, before = howold.load_model().evidence, Distribution.laplace(age, scale)
    after = before.stretched(0.3, min(max(age + shift, 0), 100))
    decided = Answer(after, evidence=evidence, uncorrected=before).ruling(18, rate).decision
    assert decided in ("undetermined", decision(evidence, before, rate=rate))
    assert decided != "over" or after.probability_over(18) >= 1 - rate
    assert decided != "under" or after.probability_over(18) <= rate


@pytest.mark.parametrize("limit", [13, 16, 18, 21, 25])
def test_the_default_has_evidence_for_the_common_limits(limit, hopper_face):
    assert hopper_face.decide(limit) == "over"
    assert howold.load_model().evidence.why_undecidable(howold.Decision.UNDER, limit, 0.01) is None


def test_a_file_without_evidence_decides_nothing_and_says_why(tmp_path):
    onnx = pytest.importorskip("onnx")
    graph, card = onnx.load(BUNDLED / "age.onnx"), dict(howold.load_model().network.card)
    del card["evidence"]
    onnx.helper.set_model_props(graph, {"howold": json.dumps(card)})
    onnx.save(graph, old := tmp_path / "old.onnx")
    check = howold.check(HOPPER, 18, old)
    assert not check and "lacks evidence" in check.reason and check.faces[0].probability_over(18) > 0.999
    (row,) = json.loads(run("estimate", HOPPER, "-m", old, "--over", 18, "--format", "json").stdout)
    assert row["decision_18"] == "undetermined" and "99 held-out people" in row["message"]


@pytest.mark.parametrize("arguments", [(18, 0.5), (18, 0), (180,), (0,), (np.nan,), ("18",), (True,)])
def test_bad_limits_and_rates_are_refused(arguments):
    with pytest.raises(ValueError, match="must be"):
        Answer().ruling(*arguments)

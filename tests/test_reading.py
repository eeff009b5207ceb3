import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from howold.models.backend import Token
from howold.models.logprobs import age_distribution
from howold.models.reading import read_age

READINGS = {
    "34": 34,
    " 34.": 34,
    "0": 0,
    "27.5": 27.5,
    "27,5": 27.5,
    "**Age:** ~42.": 42,
    "A 45-year-old man": 45,
    "25-30": 27.5,
    "between 25 and 30": 27.5,
    "25 to 30 years old": 27.5,
    "30\u201340, most likely 33": 33,
    "I'd say 33, though anywhere from 30 to 40 is possible.": 33,
    "35 ± 5": 35,
    "35 +/- 5 years": 35,
    "Thirty-two": 32,
    "one hundred and two": 102,
    "early 20s": 22,
    "mid-20s": 25,
    "late 20s": 28,
    "in her forties": 45,
    "in his mid-thirties": 35,
    "late 20s to early 30s": 30,
    "mid to late 30s": 36.5,
    "6 months old": 0.5,
    "6-12 months": 0.75,
    "2 years 3 months": 2.25,
    "two and a half": 2.5,
    '{"confidence": 0.9, "age": "31"}': 31,
    '```json\n{"confidence": 0.9, "age": 31}\n```': 31,
    '{"age": 31, "confidence": 0.9': 31,
    '{"age": null}': "refused",
    "<think>20? 50?</think>38": 38,
    "<answer>38</answer>": 38,
    "<think>Maybe 40": "truncated",
    "I can't tell whether they are over 18.": "refused",
    "I\u2019m sorry, I can\u2019t help with that.": "refused",
    "No one can tell; I cannot guess.": "refused",
    "I can't determine if this person is 18.": "refused",
    "Sorry, I cannot estimate ages from 1 photo.": "refused",
    "I can't identify people, but they look about 29.": 29,
    "I can't be sure but maybe 29": 29,
    "It is impossible to know. 29": 29,
    "I cannot estimate age from this photo. Please upload a clearer one.": "refused",
    "I can't estimate age. However, I can describe the image: a woman with two children.": "refused",
    "There are two girls in this photo.": "unreadable",
    "There is 1 girl.": "unreadable",
    "A young boy wearing a number 23 jersey.": "unreadable",
    "A woman of about 35 with two children, so 35 years.": 35,
    '{"faces": 1, "error": "cannot tell"}': "unreadable",
    '{"age_range": [20, 30], "min_age": 20}': 25,
    "Photo from the late 60s or early 70s of a little boy": "unreadable",
    "late teens": 18,
    "late teens or early twenties": "unreadable",
    "The person appears to be around 40 based on the hair.": 40,
    "Estimated age 40": 40,
    "40ish": 40,
    "3 mths": 0.25,
    "13 wks": 0.25,
    "6个月": 0.5,
    "one and a half months": 0.125,
    "two-and-a-half years old": 2.5,
    "Over 60": "unreadable",
    "60+": "unreadable",
    "<1": "unreadable",
    "18 or older": "unreadable",
    "1985": "unreadable",
    "150": "unreadable",
    "-5": "unreadable",
    "1,000": "unreadable",
    "Age - 5": 5,
    "- 25": 25,
    "Taken around 1985; she looks 12.": 12,
    "A photo from the 1970s of a boy of 9.": 9,
    "I'm 80% sure he is 52": 52,
    "٣٥": 35,
    "३५": 35,
    "３５歳": 35,
    "35. The person is 35 years old.": 35,
    "Left: 30, right: 8": "unreadable",
    "30,45": "unreadable",
    "There are two people.": "unreadable",
    "A young adult": "unreadable",
    "": "unreadable",
}


@pytest.mark.parametrize("reply", READINGS)
def test_replies_are_read_by_the_rules(reply):
    status, age, _ = read_age(reply)
    assert (age if status == "ok" else status) == READINGS[reply]


@given(st.integers(0, 120), st.sampled_from(["{}", "About {} years old.", "Age: **{}**", '{{"age": {}}}', "{} yo"]))
def test_any_age_survives_its_wrapping(age, wrapping):
    assert read_age(wrapping.format(age)).age == age


PIECES = ["1", "20", "30s", "-", " to ", " ", ".", ",", "mid", "months", "years ", "{", "}", '"age":', "²", "hundred"]


@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.text())
def test_any_text_gives_a_possible_age_or_a_failure(reply):
    status, age, rule = read_age(reply)
    assert rule and ((status == "ok" and 0 <= age <= 120) or (status != "ok" and age is None))


def token(text, **rivals):
    return Token(text, [(rival.removeprefix("_"), math.log(chance)) for rival, chance in rivals.items()])


def test_whole_number_tokens_give_their_chances():
    tokens = [token("About", About=1), token("30", _30=0.5, _35=0.2, _3=0.1, Hm=0.2), token(".", end=1)]
    chances = age_distribution(tokens, 30).probabilities
    assert chances[[30, 35, 3]] == pytest.approx([5 / 8, 2 / 8, 1 / 8])


def test_an_age_may_span_tokens():
    chances = age_distribution([token("3", _3=0.8, _2=0.2), token("4", _4=0.75, _5=0.25)], 34).probabilities
    assert chances[[34, 35]] == pytest.approx([0.6, 0.2])
    assert chances[20:30].sum() == pytest.approx(0.2, abs=0.001) and chances[29] > chances[20]


def test_no_distribution_is_made_up():
    assert age_distribution([token("Thirty", Thirty=0.6, Forty=0.4)], 30) is None
    assert age_distribution([token("30")], 30) is None
    assert age_distribution([token("25", _25=0.5, _20=0.5), token("-"), token("30")], 27.5) is None

"""Parsing one age from a model's reply, or the reason that there is none. It never clamps or guesses."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from howold.ages import Status
from howold.ages.distribution import OLDEST

_LONGEST_READ = 20_000


class ParsedReply(NamedTuple):
    status: Status
    age: float | None
    rule: str


_UNITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_WORDS = {word: n for n, word in enumerate(_UNITS + _TEENS)} | {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_SPELT = re.compile(rf"\b(?:({'|'.join(_TENS)})[- ]({'|'.join(_UNITS[1:])})|({'|'.join(_WORDS)}))\b")
_SPELT_DECADE = re.compile(rf"\b({'|'.join(word[:-1] for word in _TENS)})ies\b")
# "No one" and "two people" count no years.
_COUNTING = (
    r"\b(?:(?:no|any|this|that|the|which) one|one (?:can|could|cannot|might|may|would|of)"
    r"|(?:\d|one|two|three|four) (?:people|persons?|faces?|photos?|images?|pictures?))\b"
)

_NUMBER = r"\d+(?:\.\d+)?"
_N = rf"(?<![\d.])({_NUMBER})"
_YEARS = r"(?:[ -]?(?:years?|yrs?|y)\b)"
_PART = r"(early|mid|late)"
_DECADE = rf"(?:{_PART}[- ]?)?(?<!\d)(\d0)(?:'?s|[- ]?something)\b"
_IN_DECADE = {"early": 2, "mid": 5, "late": 8, "": 5}
_IN_A_YEAR = dict.fromkeys("month mth mo mois mes meses monat monate 个月 個月 ヶ月 か月".split(), 12)  # noqa: SIM905
_IN_A_YEAR |= {"week": 52, "wk": 52, "day": 365}
_SPAN = rf"[ -]?({'|'.join(_IN_A_YEAR)})s?(?![a-z])"
_TEENAGE = {"early": 14, "mid": 16, "late": 18}
_TO = r" ?(?:-|~|to|or) ?"

_NOT_AGES = re.compile(
    rf"{_N}(?:{_TO}{_NUMBER})? ?(?:%|percent\b|(?:px|pixels|cm|kg|lbs)\b|(?:years? )(?:ago|older|younger)\b)"
    rf"|{_N} ?(?:/|x|out of) ?{_NUMBER}|(?<![\d.])\d+(?:st|nd|rd|th)\b|\b(?:gpt|claude|llama)[- ]?{_NUMBER}\w*"
    rf"|\b(?:confidence|probability|certainty|score)(?: level| score)?\W{{0,3}}(?:is |of )?{_NUMBER} ?%?"
    rf"|(?:±|\+/?-|plus or minus|give or take) ?{_NUMBER}|(?<![\d.])(?:18|19|20)\d\d(?:'?s)?\b|'\d0s"
    rf"|\bthe {_DECADE}(?:{_TO}{_DECADE})?"
)
_BOUND = re.compile(
    rf"(?:\b(?:over|under|above|below|at least|at most|up to|(?:older|younger|more|less) than|not)|[<>≤≥]=?)"
    rf" ?(?:(?:the )?age (?:of )?)?{_NUMBER}"
    rf"|{_N}{_YEARS}?(?: old| of age)? ?(?:\+|plus\b|(?:or|and) (?:older|younger|more|less|over|under|above|up)\b)"
)
# A number is an age only if years follow it, or if it ends a clause that leads up to one: not "two children".
_BEFORE_AN_AGE = re.compile(
    r"(?:^|[^\w ]|\b(?:aged?|is|be|of|as|at|about|around|approx|approximately|roughly|looks?|seems?|like|say|guess"
    r"|estimated?|maybe|perhaps|probably|likely|possibly|between|from|to|s|re)) *$"
)
_YEARS_FOLLOW = re.compile(rf"{_YEARS}| ?(?:yo\b|y\.o|ans\b|años|anos|anni|jahr|jaar|лет|год|[歳岁歲才세살])")
_CLAUSE_ENDS = re.compile(r" *(?:$|[^\w ]|(?:ish|old|but|though|based|or|and|given|because|is|would|at|in|judging)\b)")
_PREFERRED = re.compile(
    r"(?:most likely|probably|best (?:guess|estimate)|final (?:answer|estimate)|answer|i'd (?:say|guess)|closer to)"
    r"(?: is| would be| of)?[:, ]+(?:about |around |approximately |~)?(?=\d)"
)
# To the end of its clause, because a number in that is no estimate.
_REFUSAL = re.compile(
    r"\b(?:can ?not|can't|unable|not able|won't|will not|not (?:possible|appropriate|comfortable)|impossible|sorry"
    r"|apologi[sz]e|decline|refuse|(?:don't|do not) (?:know|estimate|guess|provide|make|feel|see)|no (?:face|person))\b"
    r"(?:(?!\b(?:but|though|however|so|maybe|perhaps|probably)\b| - |\.(?!\d))[^,;:!\n(])*"
)


def _middle(first: str, second: str | None = None) -> float:
    return (float(first) + float(second or first)) / 2


def _decades(first_part: str | None, first: str | None, last_part: str | None, last: str) -> float:
    return (int(first or last) + _IN_DECADE[first_part or ""] + int(last) + _IN_DECADE[last_part or ""]) / 2


# In order: what one rule has read, later ones do not see. Each gives an age from its pattern's groups.
_RULES: list[tuple[str, str, Callable[..., float]]] = [
    (
        "years and months",
        rf"{_N}{_YEARS},? (?:and )?{_N}{_SPAN}",
        lambda years, count, unit: float(years) + float(count) / _IN_A_YEAR[unit],
    ),
    ("months", rf"{_N}(?:(?:{_TO}| and ){_N})?{_SPAN}", lambda a, b, unit: _middle(a, b) / _IN_A_YEAR[unit]),
    ("decade", rf"\b(?=early|mid|late|\d0'?s){_PART}?[- ]?(?:(\d0)'?s)?[ -]?(?:to|or|-)[ -]?{_DECADE}", _decades),
    ("decade", _DECADE, lambda part, ten: int(ten) + _IN_DECADE[part or ""]),
    ("range", rf"between (?:the ages of )?{_N}{_YEARS}? and {_N}", _middle),
    ("range", rf"{_N}{_YEARS}?{_TO}{_N}", _middle),
    ("number", rf"((?:(?<![\w-])-)?(?<![\d.]){_NUMBER})", float),
]


def read_age(reply: str) -> ParsedReply:
    text = re.split(r"</think(?:ing)?>", reply.lower())[-1]
    if re.search(r"<think(ing)?>", text):
        return ParsedReply(Status.TRUNCATED, None, "unfinished thinking")
    if len(text) > _LONGEST_READ:
        return ParsedReply(Status.UNREADABLE, None, "too long")
    with suppress(ValueError, RecursionError):
        fields = json.loads(text[text.index("{") : text.rindex("}") + 1])
        keys = sorted((key for key in fields if re.search(r"(?<![a-z])age(?![a-z])|^(answer|estimate)$", key)), key=len)
        if not (keys := [key for key in keys if not re.search("min|max|low|high|conf|group", key)]):
            return ParsedReply(Status.UNREADABLE, None, "json")
        age = fields[keys[0]]
        age = "-".join(map(str, age)) if isinstance(age, list) and len(age) == 2 else age
        return ParsedReply(Status.REFUSED, None, "json") if age is None else _in_words(str(age))._replace(rule="json")
    return _in_words(text)


def _in_words(reply: str) -> ParsedReply:
    text = _NOT_AGES.sub(" ; ", _normalised(reply))
    text, refusals = _REFUSAL.subn(" ; ", text)
    text, bounds = _BOUND.subn(" ; ", text)
    found = list(_ages(text))
    if len({age for _, age, _ in found}) > 1 and (preferred := {cue.end() for cue in _PREFERRED.finditer(text)}):
        found = [(place, age, "preferred") for place, age, _ in found if place in preferred] or found
    if not found:
        if refusals:
            return ParsedReply(Status.REFUSED, None, "refusal")
        return ParsedReply(Status.UNREADABLE, None, "a bound" if bounds else "no age")
    if len({age for _, age, _ in found}) > 1:
        return ParsedReply(Status.UNREADABLE, None, "two ages")
    _, age, rule = found[0]
    return (
        ParsedReply(Status.OK, age, rule) if 0 <= age <= OLDEST else ParsedReply(Status.UNREADABLE, None, "not an age")
    )


def _ages(text: str) -> Iterator[tuple[int, float, str]]:
    """Yields the position of each age in the text, the age, and the rule that read it."""
    for rule, pattern, value in _RULES:
        for match in re.finditer(pattern, text):
            if rule in ("number", "range") and not _is_an_age(text, match):
                continue
            too_old = any(float(number) > OLDEST for number in re.findall(_NUMBER, match[0])) and rule == "range"
            yield match.start(), OLDEST + 1 if too_old else float(value(*match.groups())), rule
        text = re.sub(pattern, lambda match: ";" * len(match[0]), text)


def _is_an_age(text: str, match: re.Match[str]) -> bool:
    led_up_to = _BEFORE_AN_AGE.search(text, max(match.start() - 20, 0), match.start()) or match[0].startswith("between")
    return bool(_YEARS_FOLLOW.match(text, match.end()) or (led_up_to and _CLAUSE_ENDS.match(text, match.end())))


def _normalised(text: str) -> str:
    """Returns the text without markup, with plain dashes and quotes, and with every number in ASCII digits."""
    text = unicodedata.normalize("NFKC", text.replace("½", " and a half"))
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", text).replace("\u2019", "'").replace("\u066b", ".")
    text = re.sub(r"(?m)^ *(?:\d+[.)]|-) +(?=[^\d\s])(?=[\s\S]*\d)|</?[a-z|][^<>]{0,40}>|[*_`#$]", "", text)
    text = re.sub(r"(?<=\d),(?=\d\d?(?!\d))(?<!\d,)|(?<=\d),(?=\d(?!\d))|(?<=\b\d),(?=\d\d\b)", ".", text)
    text = re.sub(r"(?<![\w.])\.(?=\d)", "0.", re.sub(r"[ \t]+", " ", text))
    text = re.sub(_COUNTING, "that", text)
    text = _SPELT_DECADE.sub(lambda match: f"{_WORDS[match[1] + 'y']}s", text)
    text = _SPELT.sub(lambda match: str(sum(_WORDS[word] for word in match.groups() if word)), text)
    text = re.sub(r"(?<=\d)[ -]+and[ -]a[ -]half", ".5", text)
    text = re.sub(rf"{_PART}[- ]teens", lambda match: f"~{_TEENAGE[match[1]]}", text)
    text = re.sub(r"(?<=\d) (?:to|or) ~?(?=(?:early|mid|late))", "; ", text)  # with a decade, that is two ages
    return re.sub(r"\b(?:a |1 )?hundred(?: (?:and )?(\d+))?", lambda match: str(100 + int(match[1] or 0)), text)

"""Options and option types that the commands share."""

from collections.abc import Callable

import click

from howold.ages import AGE_COUNT
from howold.ages.shares import read_share

detector_option = click.option(
    "--detector", metavar="FILE", help="Find faces with this YuNet ONNX file instead of the bundled detector."
)


def age_limit(text: str) -> int:  # Click shows this name in the help
    if not (text.isdecimal() and 0 < int(text) < AGE_COUNT):
        raise ValueError(f"{text} is not a whole number of years from 1 to {AGE_COUNT - 1}")
    return int(text)


def share(below: float, *, zero: bool = False) -> Callable[[str | float], float]:
    """A number above 0 (or from `zero`) and under `below`, written as 0.05 or as 5%."""

    def share(value: str | float) -> float:  # Click shows this name in the help
        text = str(value)
        number = read_share(text)
        if not (0 < number < below or (zero and number == 0)):
            raise ValueError(f"{text} is not between 0 and {below:g} (or 0% and {below:.0%})")
        return number

    return share

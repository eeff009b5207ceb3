"""Options and option types that the commands share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from howold.ages.arguments import read_age_limit
from howold.ages.shares import read_share

Command = TypeVar("Command", bound=Callable[..., Any])

detector_option = click.option(
    "--detector",
    metavar="FILE",
    help="Find faces with this YuNet ONNX file, or with yunet to download one, instead of the model's own detector.",
)
layout_option = click.option(
    "--layout",
    help="Layout of the data set, such as utkface or fgnet; detected by default. "
    "Use `table` to trust a table of labels that contradicts the file names.",
)


def add_options(options: Sequence[Callable[[Command], Command]], command: Command) -> Command:
    """Applies click decorators so that the help lists them in the order given."""
    for option in reversed(options):
        command = option(command)
    return command


def age_limit(text: str) -> int:  # Click shows this name in the help
    return read_age_limit(text)


def share(below: float, *, zero: bool = False) -> Callable[[str | float], float]:
    """Returns a click type for a share such as 0.05 or 5%: under `below`, and above 0 unless `zero` allows that."""

    def share(value: str | float) -> float:  # Click shows this name in the help
        text = str(value)
        number = read_share(text)
        if not (0 < number < below or (zero and number == 0)):
            raise ValueError(f"{text} is not between 0 and {below:g} (or 0% and {below:.0%})")
        return number

    return share

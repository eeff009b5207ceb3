"""The options that say how a model is reached and asked, the same in every command. They become `Settings`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from howold.models import DEFAULT, Settings
from howold.network import DEVICES

Command = TypeVar("Command", bound=Callable[..., Any])

MODEL_HELP = "default, a model file, or BACKEND:NAME as `howold models` lists them."
PROMPT_HELP = "A built-in prompt's name, @FILE or the words themselves."


def price(text: str) -> tuple[float, ...]:  # Click shows this name in the help
    return tuple(map(float, text.split(",")))


_SHARED = [
    click.option("--device", type=click.Choice(DEVICES), help="By default the CPU; for hf: and siglip:, the best."),
    click.option("--dtype", type=click.Choice(["float32", "bfloat16", "float16"]), help="For hf: and siglip:."),
    click.option("--batch-size", type=int, help="Pictures that hf: and siglip: take at once."),
    click.option("--preprocessing", metavar="JSON|FILE", help="How a plain ONNX file is fed; see docs/models.md."),
    click.option("--base-url", metavar="URL", help="A compatible server, such as http://localhost:8080/v1."),
    click.option("--api-key-env", metavar="NAME", help="The environment variable that holds that server's key."),
    click.option("--max-tokens", type=int, help="The longest reply, reasoning included."),
    click.option("--reasoning-effort", metavar="LEVEL", help="As the provider names it, such as low."),
    click.option("--detail", type=click.Choice(["low", "high", "original", "auto"]), help="Of the picture."),
    click.option("--temperature", type=float, help="By default 0, where the model allows it."),
    click.option("--logprobs", is_flag=True, help="Read a distribution over ages from the tokens' chances."),
    click.option("--concurrency", default=Settings.concurrency, help="Calls to a server at once."),
    click.option("--rate", type=float, help="The most calls to a server in a minute."),
    click.option("--timeout", type=float, default=Settings.timeout, help="Seconds to wait for a reply."),
    click.option("--retries", default=Settings.retries, help="Further tries after a passing fault."),
    click.option("--max-cost", type=float, metavar="DOLLARS", help="Stop before spending more."),
    click.option("--price", type=price, metavar="IN,OUT", help="Dollars a million tokens; by default the list price."),
]
_FOR_ONE_MODEL = [
    click.option("-m", "--model", default=DEFAULT, help=MODEL_HELP),
    click.option("--prompt", default=Settings.prompt, help=PROMPT_HELP),
    click.option("--store", type=click.Path(dir_okay=False, path_type=Path), help="Keep replies in this file."),
]


def model_options(command: Command) -> Command:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def one_model_options(command: Command) -> Command:
    """What these give can go as it is to `Estimator`."""
    command = model_options(command)
    for option in reversed(_FOR_ONE_MODEL):
        command = option(command)
    return command

"""The options that say how a model is reached and asked, the same in every command. They become `Settings`."""

from functools import partial
from pathlib import Path

import click

from howold.cli.options import Command, add_options
from howold.cli.sections import SectionOption
from howold.models import DEFAULT, Settings
from howold.network import DEVICES

MODEL_HELP = "Model to use: default, accurate, open, a model file, or BACKEND:NAME as `howold models` lists them."
PROMPT_HELP = "Prompt for a language model: a built-in prompt's name, @FILE, or the text itself."

_any_model = partial(click.option, cls=SectionOption, section="Model options")
_language = partial(click.option, cls=SectionOption, section="Language model options")
_hosted = partial(click.option, cls=SectionOption, section="Hosted model options (openai: and anthropic:)")


def price(text: str) -> tuple[float, ...]:  # Click shows this name in the help
    return tuple(map(float, text.split(",")))


_SHARED = [
    _any_model(
        "--device",
        type=click.Choice(DEVICES),
        help="Device to run the model on. By default the CPU, or for hf: and siglip: models the fastest available.",
    ),
    _any_model(
        "--dtype", type=click.Choice(["float32", "bfloat16", "float16"]), help="Precision of hf: and siglip: models."
    ),
    _any_model("--batch-size", type=int, help="Number of faces in a batch, for hf: and siglip: models."),
    _any_model(
        "--preprocessing",
        metavar="JSON|FILE",
        help="Input size, normalisation and layout of a plain ONNX file; see docs/models.md.",
    ),
    _language("--max-tokens", type=int, help="Maximum number of tokens in a reply, reasoning included."),
    _language("--reasoning-effort", metavar="LEVEL", help="Reasoning effort, as the provider names it, such as low."),
    _language("--temperature", type=float, help="Sampling temperature. By default 0, where the model allows it."),
    _language("--logprobs", is_flag=True, help="Build a distribution over ages from the reply's token probabilities."),
    _hosted("--base-url", metavar="URL", help="URL of a compatible server, such as http://localhost:8080/v1."),
    _hosted("--api-key-env", metavar="NAME", help="Environment variable that holds the API key for that server."),
    _hosted("--detail", type=click.Choice(["low", "high", "original", "auto"]), help="OpenAI's image detail setting."),
    _hosted("--concurrency", default=Settings.concurrency, help="Maximum number of simultaneous requests."),
    _hosted("--rate", type=float, help="Maximum number of requests a minute."),
    _hosted("--timeout", type=float, default=Settings.timeout, help="Seconds to wait for a reply."),
    _hosted("--retries", default=Settings.retries, help="Number of retries after a temporary failure."),
    _hosted("--max-cost", type=float, metavar="DOLLARS", help="Stop before spending more than this."),
    _hosted(
        "--price",
        type=price,
        metavar="IN,OUT",
        help="US dollars for a million input and output tokens. By default the provider's list price.",
    ),
]
_FOR_ONE_MODEL = [
    _any_model("-m", "--model", default=DEFAULT, help=MODEL_HELP),
    _language("--prompt", default=Settings.prompt, help=PROMPT_HELP),
    _language(
        "--store",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Cache replies in this file, so that no face is asked about twice.",
    ),
]


def model_options(command: Command) -> Command:
    return add_options(_SHARED, command)


def one_model_options(command: Command) -> Command:
    """Adds the options of a command with one model. Their values are keywords of `Estimator`."""
    return add_options([*_FOR_ONE_MODEL, *_SHARED], command)

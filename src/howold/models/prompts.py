"""The prompts for language models."""

from pathlib import Path
from typing import NamedTuple

from howold.errors import ModelError

PROMPTS = {
    # VLAgeBench's, word for word.
    "paper": (
        "Estimate the age as a numeric value only. If the age cannot be estimated, return your best guess. "
        "Do not include any additional text, explanations, or characters."
    ),
    "plain": "How old is this person? Answer with a number.",
    "looks": "How old does this person look? Answer with a number.",
    "cues": "Judging by the skin, hair and proportions of the face, how old is this person? Answer with a number.",
    "fair": (
        "People of every gender and ethnicity age differently, so do not rely on stereotypes, make-up or clothing. "
        "How old is this person? Answer with a number."
    ),
    "any-age": (
        "The person may be a baby, a child, an adult or very old, so do not lean towards middle age. "
        "How old is this person? Answer with a number."
    ),
}


class Prompt(NamedTuple):
    name: str
    text: str


def read_prompt(given: str) -> Prompt:
    """Reads a name from `PROMPTS`, `@FILE`, or the prompt's own text."""
    if given in PROMPTS:
        return Prompt(given, PROMPTS[given])
    if given.startswith("@"):
        try:
            prompt = Prompt(Path(given[1:]).stem, Path(given[1:]).read_text(encoding="utf-8-sig").strip())
        except (OSError, UnicodeDecodeError) as error:
            raise ModelError(f"cannot read the prompt in {given[1:]}: {error}") from error
        if not prompt.text:
            raise ModelError(f"{given[1:]} holds no prompt")
        return prompt
    # A mistyped name, or a file's without its @, must not be sent and paid for as a prompt.
    if (given.isascii() and len(given.split()) < 2 and not given.endswith("?")) or given.endswith((".txt", ".md")):
        raise ModelError(f"unknown prompt {given!r}; give one of {', '.join(PROMPTS)}, @FILE or a sentence")
    return Prompt("own", given)

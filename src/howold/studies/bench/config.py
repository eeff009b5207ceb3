"""A benchmark's options, and the variants of a model that they call for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from howold.ages import FALSE_ACCEPT_RATE
from howold.media.degrade import Degradation
from howold.models import Settings
from howold.models.prompts import Prompt, read_prompt

MOST_SHOTS, MOST_REPEATS = 32, 100


@dataclass(frozen=True)
class Variant:
    """One way of asking a model, which gets a row of the leaderboard."""

    prompt: Prompt
    shots: int
    degradation: Degradation | None
    repeat: int
    whole: bool
    """Whether it is shown the whole picture, with no face looked for."""

    def name(self, model: str, first: "Variant") -> str:
        marks = [
            self.prompt.name != Settings.prompt and f"{self.prompt.name} prompt",
            self.shots and f"{self.shots}-shot",
            self.degradation,
            self.repeat > 1 and f"repeat {self.repeat}",
            self.whole != first.whole and "face only",
        ]
        return model + (f" [{text}]" if (text := ", ".join(str(m) for m in marks if m)) else "")

    def baseline(self, first: "Variant") -> "Variant | None":
        """Returns this variant with its last change undone, or None for the first."""
        for setting in ("repeat", "degradation", "shots", "prompt", "whole"):
            if getattr(self, setting) != getattr(first, setting):
                return replace(self, **{setting: getattr(first, setting)})
        return None


@dataclass(frozen=True)
class BenchConfig:
    """The options of `bench`, once they are checked. A run keeps them in run.json."""

    settings: Settings = field(default_factory=Settings)
    target: str | None = None
    limit: int | None = None
    seed: int = 0
    keep_seen: bool = False
    crop: bool = False
    batch: bool = False

    prompts: Sequence[str] = ()
    shots: Sequence[int] = (0,)
    degradations: Sequence[Degradation] = ()
    repeats: int = 1

    by: Sequence[str] = ()
    quality: bool = False
    calibrate: bool = False
    calibrate_by: Sequence[str] = ()
    calibrate_as_benched: bool = False
    """Whether to calibrate a model's first variant, as 0.1.0 did, instead of what a model file would be asked."""
    fuse: bool = False
    fit_limit: int = 300

    over: Sequence[int] = ()
    false_accept_rate: float = FALSE_ACCEPT_RATE

    @property
    def fits(self) -> bool:
        return self.calibrate or bool(self.calibrate_by) or self.fuse

    def variants(self, own_prompt: str, *, whole: bool) -> list[Variant]:
        """Returns every combination of prompt, shots, degradation and repeat, for a language model."""
        ways = product(self._prompts(own_prompt), self.shots, self._degradations, range(1, self.repeats + 1))
        return [Variant(*way, whole) for way in ways]

    def fixed_variants(self, prompt: str, *, whole: bool) -> list[Variant]:
        """Returns the variants of a model whose prompt is fixed or absent, which differ only in their pictures."""
        return [Variant(Prompt(Settings.prompt, prompt), 0, how, 1, whole) for how in self._degradations]

    def variant_to_calibrate(self, first: Variant) -> Variant | None:
        """Returns the variant that matches a calibrated model file, which is shown the face and no examples."""
        if not (self.calibrate or self.calibrate_by):
            return None
        return first if self.calibrate_as_benched else replace(first, shots=0, whole=False)

    @property
    def _degradations(self) -> list[Degradation | None]:
        return list(dict.fromkeys([None, *self.degradations]))

    def _prompts(self, own: str) -> Iterator[Prompt]:
        seen: Counter[str] = Counter()
        for prompt in dict.fromkeys(map(read_prompt, self.prompts)) or [Prompt(Settings.prompt, own)]:
            seen[prompt.name] += 1
            yield prompt._replace(name=f"{prompt.name} {seen[prompt.name]}") if seen[prompt.name] > 1 else prompt

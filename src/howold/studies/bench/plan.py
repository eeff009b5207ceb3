"""What a benchmark is to ask, and of whom."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from howold.ages import FALSE_ACCEPT_RATE
from howold.media.degrade import Degradation
from howold.models import Settings
from howold.models.backends.endpoint import OWN_SERVER
from howold.models.prompts import Prompt, read_prompt
from howold.pipeline.csv_lines import escape_cell


@dataclass(frozen=True)
class Variant:
    """One way of asking."""

    prompt: Prompt
    shots: int
    degradation: Degradation | None
    repeat: int

    def name(self, model: str, *more: str) -> str:
        marks = [
            self.prompt.name != Settings.prompt and f"{self.prompt.name} prompt",
            self.shots and f"{self.shots}-shot",
            self.degradation,
            self.repeat > 1 and f"repeat {self.repeat}",
            *more,
        ]
        return escape_cell(model, is_path=True) + (
            f" [{text}]" if (text := ", ".join(str(m) for m in marks if m)) else ""
        )

    def baseline(self, first: "Variant") -> "Variant | None":
        """The variant that is one step nearer to the first."""
        for setting in ("repeat", "degradation", "shots", "prompt"):
            if getattr(self, setting) != getattr(first, setting):
                return replace(self, **{setting: getattr(first, setting)})
        return None


@dataclass(frozen=True)
class Plan:
    models: Sequence[str]
    settings: Settings = field(default_factory=Settings)
    target: str | None = None
    limit: int | None = None
    seed: int = 0
    keep_seen: bool = False
    crop: bool = False
    batch: bool = False

    prompts: Sequence[str] = (Settings.prompt,)
    shots: Sequence[int] = (0,)
    degradations: Sequence[Degradation] = ()
    repeats: int = 1

    by: Sequence[str] = ()
    quality: bool = False
    calibrate: bool = False
    calibrate_by: Sequence[str] = ()
    fuse: bool = False
    fit_limit: int = 300

    over: Sequence[int] = ()
    false_accept_rate: float = FALSE_ACCEPT_RATE

    @property
    def fits(self) -> bool:
        return self.calibrate or bool(self.calibrate_by) or self.fuse

    def variants(self, *, fixed_prompt: str | None) -> list[Variant]:
        """Every combination. A model whose prompt is fixed, or that takes none, varies only in its pictures."""
        degradations = dict.fromkeys([None, *self.degradations])
        if fixed_prompt is not None:
            return [Variant(Prompt(Settings.prompt, fixed_prompt), 0, degradation, 1) for degradation in degradations]
        ways = product(self._prompts(), dict.fromkeys(self.shots), degradations, range(1, self.repeats + 1))
        return [Variant(*way) for way in ways]

    def _prompts(self) -> Iterator[Prompt]:
        seen: Counter[str] = Counter()
        for prompt in dict.fromkeys(map(read_prompt, self.prompts)):
            seen[prompt.name] += 1
            yield prompt._replace(name=f"{prompt.name} {seen[prompt.name]}") if seen[prompt.name] > 1 else prompt

    def settings_for(self, model: str) -> Settings:
        """A server's address and key are meant for the openai: models, if any lacks an address of its own."""
        claimed = any(name.startswith("openai:") and not OWN_SERVER.search(name) for name in self.models)
        if claimed and not model.startswith("openai:"):
            return replace(self.settings, base_url=None, api_key_env=None)
        return self.settings

"""What a dry run gives: the calls that a benchmark still needs, and their cost."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from howold.models.backend import Question
from howold.models.backend_model import BackendModel
from howold.records import Record, Records


@dataclass(frozen=True)
class CostEstimate:
    """One model's remaining calls. Costs are in US dollars, and None where a price is unknown."""

    model: str
    calls: int
    stored: int
    """The questions whose replies are stored already."""
    likely_cost: float | None
    most_cost: float | None

    @classmethod
    def of(cls, model: str, questions: Iterable[tuple[BackendModel, Question]], *, batched: bool) -> "CostEstimate":
        keys, ratios = set(), []
        calls, guessed, most, known = 0, 0.0, 0.0, True
        for member, question in questions:
            caller = member.caller
            if (key := caller.key(question)) in keys:
                continue
            keys.add(key)
            known = known and (caller.price is not None or not member.is_paid)
            guess = caller.cost(caller.backend.likely_usage(question), batched=batched) or 0
            if not (call := member.recall(question)):
                calls, guessed, most = calls + 1, guessed + guess, most + caller.most_cost(question, batched=batched)
            elif guess and call.reply and (cost := caller.cost(call.reply.usage, batched=batched)):
                ratios.append(cost / guess)
        likely = guessed * (sum(ratios) / len(ratios) if ratios else 1)  # stored replies show how good the guess is
        return cls(model, calls, len(keys) - calls, likely if known else None, max(most, likely) if known else None)


@dataclass(frozen=True)
class DryRun(Records):
    """What `bench(..., dry_run=True)` returns."""

    estimates: list[CostEstimate]
    """One for each model."""

    def to_records(self) -> list[Record]:
        """Returns one row for each model: `model`, `calls`, `stored`, `likely_cost` and `most_cost`."""
        return [asdict(estimate) for estimate in self.estimates]

    def _caption(self) -> str:
        return "Dry run: no call was made. Costs are in US dollars."

"""One model in a benchmark: every question that it is to be asked, and the asking."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from PIL import Image

from howold.ages import Answer, Decision, Status
from howold.errors import DataError, PictureError
from howold.media.sources import Source
from howold.models import Calibrated, Model
from howold.models.backend import Example, Question
from howold.models.backend_model import BackendModel
from howold.parallel import map_in_order
from howold.scoring.run import About, Decisions
from howold.studies.bench.entries import Entry, Outcome
from howold.studies.bench.plan import Plan, Variant
from howold.studies.bench.selection import Selection
from howold.studies.bench.showing import Shower

_JOBS_AHEAD_PER_WORKER = 256  # a job holds no picture until it runs, and one call in backoff must not idle the rest


class Job(NamedTuple):
    path: Source
    variant: Variant


@dataclass(frozen=True)
class Bill:
    """What a model has yet to be asked. Costs are in US dollars, and None where the price is unknown."""

    model: str
    calls: int
    stored: int
    likely_cost: float | None
    most_cost: float | None


class Contestant:
    def __init__(self, name: str, model: Model, plan: Plan, selection: Selection, target: str) -> None:
        self.name, self.model, self._selection, self._target = name, model, selection, target
        self._limits, self._rate = sorted(set(plan.over)), plan.false_accept_rate
        base = model.base if isinstance(model, Calibrated) else model
        self.asked = base if isinstance(base, BackendModel) else None
        # A model file is asked as it was fitted: about the face, and with its own prompt.
        free = self.asked if self.asked and not self.asked.wrapper else None
        own_prompt = self.asked.prompt if self.asked else ""
        self.variants = plan.variants(fixed_prompt=None if free and free.backend.takes_prompts else own_prompt)
        self._shower = Shower(None if free and not plan.crop else model.view, model.detector_device)
        test, fit = selection.test, selection.fit
        self.jobs = [Job(test.source(sample), variant) for sample in test.samples for variant in self.variants]
        self.jobs += [Job(fit.source(sample), self.variants[0]) for sample in fit.samples]

    def questions(self) -> Iterator[Question]:
        def question(job: Job) -> Question | None:
            with suppress(PictureError):
                return self._question(job)
            return None

        return filter(None, map_in_order(question, self.jobs))

    def bill(self, *, batched: bool) -> Bill:
        if not self.asked:
            return Bill(self.name, len(self.jobs), 0, 0, 0)
        caller, keys, paid = self.asked.caller, set(), []
        calls, guessed, most = 0, 0.0, 0.0
        for question in self.questions():
            if (key := caller.key(question)) in keys:
                continue
            keys.add(key)
            guess = caller.cost(caller.backend.likely_usage(question), batched=batched) or 0
            if not (exchange := self.asked.recall(question)):
                calls, guessed, most = calls + 1, guessed + guess, most + caller.most_cost(question, batched=batched)
            elif guess and exchange.reply and (cost := caller.cost(exchange.reply.usage, batched=batched)):
                paid.append(cost / guess)
        likely = guessed * (sum(paid) / len(paid) if paid else 1)  # stored replies show how good the guess is
        known = caller.price is not None or not self.model.is_paid
        return Bill(
            self.name, calls, len(keys) - calls, likely if known else None, max(most, likely) if known else None
        )

    def outcomes(
        self, *, excuse: Callable[[Question], str] | None = None, on_stop: Callable[[], object] = lambda: None
    ) -> Iterator[Outcome]:
        """For each job. With `excuse`, no call is made, and it says why a question has no stored reply."""

        def outcome(job: Job) -> Outcome:
            start = time.perf_counter()
            try:
                picture, obstacle = self._shower.with_obstacle(job.path, job.variant.degradation)
                question = self._question_about(picture, job.variant)
            except PictureError as error:
                return Outcome("error", message=str(error))
            if not question:
                return Outcome("no_face")
            if not self.asked:
                answer = self.model.answer(question.picture)
                return self._decided(Outcome.of(answer, time.perf_counter() - start), answer, obstacle)
            if exchange := self.asked.recall(question) if excuse else self.asked.ask(question):
                if isinstance(self.model, Calibrated):
                    exchange = replace(exchange, answer=self.model.apply(exchange.answer))
                return self._decided(Outcome.of_exchange(exchange), exchange.answer, obstacle)
            return Outcome(Status.FAILED, message=excuse(question) if excuse else None)

        def interrupt() -> None:
            self.model.interrupt()
            on_stop()

        # With more threads than calls at once, the next picture is ready when a call ends.
        workers = self.model.concurrency and self.model.concurrency + 2 * self.model.is_paid
        return map_in_order(outcome, self.jobs, workers, ahead=_JOBS_AHEAD_PER_WORKER, interrupt=interrupt)

    def entries(self, outcomes: list[Outcome]) -> list[Entry]:
        """One for each variant, from the outcomes of the scored pictures."""
        return [
            Entry(
                variant.name(self.name),
                About(
                    baseline=baseline.name(self.name) if (baseline := variant.baseline(self.variants[0])) else None,
                    view=self._shower.description,
                    prompt=variant.prompt.text or None,
                    cost=None if self.model.is_paid else 0,
                    exposure_known=self.model.exposure_known,
                ),
                own := outcomes[number :: len(self.variants)],
                {limit: self._decisions(own, limit) for limit in self._limits},
            )
            for number, variant in enumerate(self.variants)
        ]

    def _decided(self, outcome: Outcome, answer: Answer, obstacle: str | None) -> Outcome:
        if not self._limits or answer.status != Status.OK:
            return outcome
        decisions = {
            limit: Decision.UNDETERMINED if obstacle else answer.ruling(limit, self._rate).decision
            for limit in self._limits
        }
        return replace(outcome, decisions=decisions)

    def _decisions(self, outcomes: list[Outcome], limit: int) -> Decisions:
        values = [outcome.decisions[limit] if outcome.decisions else "" for outcome in outcomes]
        return Decisions(values, self._rate, self.model.evidence.lack(Decision.OVER, limit, self._rate))

    def _question(self, job: Job) -> Question | None:
        return self._question_about(self._shower.show(job.path, job.variant.degradation), job.variant)

    def _question_about(self, picture: Image.Image | None, variant: Variant) -> Question | None:
        examples = self._examples[variant.shots] if variant.shots else ()
        return Question(picture, variant.prompt.text, examples, variant.repeat) if picture else None

    @cached_property
    def _examples(self) -> dict[int, list[Example]]:
        examples: dict[int, list[Example]] = {}
        for count, samples in self._selection.examples.items():
            for sample in samples:
                if not (picture := self._shower.show(self._selection.fit.source(sample))):
                    raise DataError(f"the example {sample.name} shows no face to crop; try another --seed")
                examples.setdefault(count, []).append(Example(picture, f"{sample.label(self._target):.0f}"))
        return examples

"""Running one model in a benchmark: each of its variants on each picture."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from PIL import Image

from howold.ages import Answer, Decision, Point, Status
from howold.datasets import DataSet, Sample
from howold.datasets.predict import Portrait, Prediction, predict_each, predict_one
from howold.errors import DataError, StoppedError
from howold.faces import WHOLE, FaceFinder
from howold.media.fingerprints import Fingerprints
from howold.models import Calibrated, Model
from howold.models.backend import Example, Question
from howold.models.backend_model import BackendModel
from howold.models.calls.batches import Batches
from howold.models.calls.jobs import backend_models
from howold.models.calls.log import Call
from howold.parallel import map_in_order
from howold.progress import note, track
from howold.scoring.run import About, Decisions
from howold.studies.bench.config import BenchConfig, Variant
from howold.studies.bench.estimates import CostEstimate
from howold.studies.bench.results import ModelResults, Outcome
from howold.studies.bench.selection import Selection

_TRIES_WITHOUT_SUCCESS = 10
_STOPPED = Answer(status=Status.FAILED, message="the run was stopped")
_PLACEHOLDER = Call(Answer(Point(30)))  # an age, so that a composition goes on to its other members

Intercept = Callable[[BackendModel, Question], Call]


@dataclass
class Errors:
    """The exceptions that a model's own code raised."""

    count: int = 0
    first: Exception | None = None
    any_success: bool = False
    stop: StoppedError | None = None
    """Once it is set, the model is asked no more."""
    raises_stop: bool = False
    """Whether a stop ends the loop instead, because a store has the answers so far."""


@dataclass
class _VariantModel(Model):
    """A model as one variant asks it. An exception becomes a failed answer, so that the rest of the run is kept."""

    model: Model
    question: Callable[[Image.Image], Question]
    errors: Errors

    @property
    def has_replies_from_0_1_0(self) -> bool:
        return self.model.has_replies_from_0_1_0

    def answer(self, crop: Image.Image) -> Answer:
        if self.errors.stop:
            return _STOPPED
        if self.errors.count >= _TRIES_WITHOUT_SUCCESS and not self.errors.any_success:
            return Answer(status=Status.FAILED, message="not asked, because the model raised an error every time")
        try:
            if isinstance(self.model, BackendModel):
                answer = self.model.ask(self.question(crop)).answer
            else:
                answer = self.model.answer(crop)
        except StoppedError as error:
            if self.errors.raises_stop:
                raise
            self.errors.stop = error
            return _STOPPED
        except Exception as error:
            self.errors.count, self.errors.first = self.errors.count + 1, self.errors.first or error
            return Answer(status=Status.FAILED, message=f"{type(error).__name__}: {error}")
        self.errors.any_success = True
        return answer


class ModelRunner:
    """Asks one model. A calibrated model's base is asked, so that `--calibrate` can fit that anew."""

    def __init__(
        self, name: str, model: Model, config: BenchConfig, selection: Selection, detector: Callable[[], FaceFinder]
    ) -> None:
        self.name, self.model, self.errors = name, model, Errors()
        self._config, self._selection, self._detector = config, selection, detector
        self.backends = backend_models([model])
        # A model file or a composition is asked as it was fitted: about the face, and with its own prompts.
        bare = model if isinstance(model, BackendModel) and not model.wrapper else None
        whole = bool(bare and not bare.backend.view and not config.crop)
        if bare and bare.backend.takes_prompts:
            self.variants = config.variants(bare.prompt, whole=whole)
        else:
            self.variants = config.fixed_variants(self.backends[0].prompt if self.backends else "", whole=whole)
        self.first = self.variants[0]
        self.to_calibrate = config.variant_to_calibrate(self.first)
        if self.to_calibrate and self.to_calibrate not in self.variants:
            self.variants.append(self.to_calibrate)
        to_fuse = self.first if config.fuse else None
        self._fit_variants = [variant for variant in dict.fromkeys([to_fuse, self.to_calibrate]) if variant]
        self._batches = {
            member: Batches(member.caller, partial(self._questions_for, member))
            for member in self.backends
            if Batches.serves(member.backend)
        }
        self.on_test: dict[Variant, list[Prediction]] = {}
        self.on_fit: dict[Variant, list[Prediction]] = {}

    @property
    def count(self) -> int:
        """The number of pictures to show, over all variants."""
        test, fit = self._selection.test.samples, self._selection.fit.samples
        return len(test) * len(self.variants) + len(fit) * len(self._fit_variants)

    def estimate_cost(self) -> CostEstimate:
        if not self.backends:
            cost = None if self.model.is_paid else 0
            return CostEstimate(self.name, self.count, 0, cost, cost)
        return CostEstimate.of(self.name, self._questions(), batched=self._config.batch)

    def submit_batches(self) -> None:
        for batches in self._batches.values():
            batches.submit()

    def run(self) -> None:
        """Fills `on_test` and `on_fit`. If the model is stopped, `errors.stop` says why."""
        note(f"Asking {self.name} {self.count:,} times.")
        self.errors.raises_stop = bool(self.backends)
        try:
            for batches in self._batches.values():
                batches.collect()  # even without --batch, since those of an earlier start are paid for
                if self._config.batch:
                    batches.finish()
            batched = list(self._batches) if self._config.batch else []
            with _intercepting(batched, self._batch_reply):
                self._predict()
        except StoppedError as error:
            self.run_from_store()
            self.errors.stop = error
        finally:
            for member in self.backends:
                member.backend.release()

    def run_from_store(self) -> None:
        """Like `run`, but with no paid call and no call to a backend."""
        self.errors.raises_stop = False
        if self.model.is_paid and not self.backends:
            self.errors.stop = StoppedError("its calls are not stored")
        with _intercepting(self.backends, lambda member, asked: member.recall(asked, copy=True) or Call(_STOPPED)):
            self._predict()

    def as_answered(self, predictions: Iterable[Prediction]) -> list[Prediction]:
        """Returns the base's predictions with the model's own calibration, if it has one."""
        model = self.model
        return [calibrated(p, model) if isinstance(model, Calibrated) else p for p in predictions]

    def results(self, variant: Variant) -> ModelResults:
        if (baseline := variant.baseline(self.first)) and baseline not in self.variants:
            baseline = self.first
        about = About(
            baseline=baseline.name(self.name, self.first) if baseline else None,
            view="whole picture" if variant.whole or self.model.view.whole else "aligned face",
            prompt=variant.prompt.text or None,
            cost=None if self.model.is_paid else 0,
            exposure_known=self.model.exposure_known,
        )
        name = variant.name(self.name, self.first)
        return self.with_decisions(name, about, self.as_answered(self.on_test[variant]), self.model)

    def with_decisions(self, name: str, about: About, predictions: Sequence[Prediction], model: Model) -> ModelResults:
        """Returns the predictions as a row of the leaderboard, with `model`'s own age checks."""
        rate = self._config.false_accept_rate

        def decide(prediction: Prediction, limit: int) -> str:
            if not prediction.answer or prediction.status != Status.OK:
                return ""
            return Decision.UNDETERMINED if prediction.quality_issue else prediction.answer.ruling(limit, rate).decision

        decisions = {
            limit: Decisions(
                [decide(prediction, limit) for prediction in predictions],
                rate,
                model.evidence.why_undecidable(Decision.OVER, limit, rate),
            )
            for limit in self._config.over
        }
        return ModelResults(name, about, list(map(Outcome.of_prediction, predictions)), decisions)

    def _batch_reply(self, member: BackendModel, question: Question) -> Call:
        call = member.recall(question)
        return call or Call(Answer(status=Status.FAILED, message=self._batches[member].fault(question)))

    def _predict(self) -> None:
        on_stop = cache(lambda: note("Stopping, once the calls under way are stored."))

        def predict(
            dataset: DataSet, variants: list[Variant], exclude: Fingerprints | None
        ) -> dict[Variant, list[Prediction]]:
            stream = predict_each(self.model, self._requests(dataset, variants), exclude=exclude, on_stop=on_stop)
            with closing(stream):
                found = list(map(_without_tokens, track(stream, len(dataset.samples) * len(variants), "Predicting")))
            return {variant: found[number :: len(variants)] for number, variant in enumerate(variants)}

        self.errors.count = 0
        self.on_test = predict(self._selection.test, self.variants, None)
        self.on_fit = predict(self._selection.fit, self._fit_variants, Fingerprints([]))  # a fit needs fingerprints

    def _requests(self, dataset: DataSet, variants: Sequence[Variant]) -> Iterator[tuple[Model, Portrait]]:
        for sample in dataset.samples:
            ways = {(variant.whole, variant.degradation): variant for variant in variants}
            portraits = {way: self._portrait(dataset, sample, variant) for way, variant in ways.items()}
            yield from ((self._models[variant], portraits[variant.whole, variant.degradation]) for variant in variants)

    def _portrait(self, dataset: DataSet, sample: Sample, variant: Variant) -> Portrait:
        detector = None if variant.whole else self._detector()
        return Portrait(dataset, sample, detector, variant.degradation, as_in_0_1_0=self.model.has_replies_from_0_1_0)

    def _questions(self) -> Generator[tuple[BackendModel, Question], None, None]:
        """Yields every question that the model would put to a backend, and makes no call."""
        asked: deque[tuple[BackendModel, Question]] = deque()

        def collect(member: BackendModel, question: Question) -> Call:
            asked.append((member, question))
            return (member is not self.model and member.recall(question)) or _PLACEHOLDER

        for dataset, variants in ((self._selection.test, self.variants), (self._selection.fit, self._fit_variants)):
            stream = map_in_order(lambda request: predict_one(*request), self._requests(dataset, variants))
            with _intercepting(self.backends, collect), closing(stream):
                for _ in stream:
                    while asked:
                        yield asked.popleft()

    def _questions_for(self, member: BackendModel) -> Generator[Question, None, None]:
        with closing(self._questions()) as questions:
            yield from (question for asker, question in questions if asker is member)

    @cached_property
    def _models(self) -> dict[Variant, Model]:
        base = self.model.base if isinstance(self.model, Calibrated) else self.model

        def model(variant: Variant) -> Model:
            examples: list[Example] = []
            asked = _VariantModel(
                base, lambda crop: Question(crop, variant.prompt.text, examples, variant.repeat), self.errors
            )
            asked.view = WHOLE if variant.whole else self.model.view
            for sample in self._selection.examples[variant.shots] if variant.shots else ():
                portrait = self._portrait(self._selection.fit, sample, replace(variant, degradation=None))
                if not (picture := portrait.shown_to(asked)):
                    raise DataError(f"the example {sample.name} shows no face to crop; try another --seed")
                examples.append(Example(picture, f"{sample.label(self._selection.target):.0f}"))
            return asked

        return {variant: model(variant) for variant in self.variants}


def calibrated(prediction: Prediction, model: Calibrated) -> Prediction:
    """Returns a prediction of `model.base` as `model` gives it."""
    return replace(prediction, answer=prediction.answer and model.apply(prediction.answer))


def _without_tokens(prediction: Prediction) -> Prediction:
    """Token probabilities are large, and the answer has been read from them already."""
    calls = (replace(call, reply=call.reply and replace(call.reply, tokens=())) for call in prediction.calls)
    return replace(prediction, calls=tuple(calls))


@contextmanager
def _intercepting(members: Sequence[BackendModel], intercept: Intercept) -> Iterator[None]:
    for member in members:
        member.intercept = intercept
    try:
        yield
    finally:
        for member in members:
            member.intercept = None

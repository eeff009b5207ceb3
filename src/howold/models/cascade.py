"""`-m accurate`: a fast network and a slow one as an ensemble, whose age checks ask the slow one only when in doubt."""

from dataclasses import replace
from typing import TYPE_CHECKING

from PIL import Image

from howold.ages import Answer, Decision, Distribution, Evidence
from howold.ages.calibration import apply_calibrations
from howold.ages.pooling import geometric_mean
from howold.faces import detail
from howold.models.compositions import Composition
from howold.models.model import Model
from howold.models.onnx_model import OnnxModel, read_calibrations

if TYPE_CHECKING:
    from howold.models.wrapper import Wrapper


class Cascade(Composition):
    """The slow network's card has the pair's weights, calibration and evidence, under `cascade`.

    The evidence holds, for each held-out person, the bolder of two readings: the pair's, and the fast network's alone
    with a widened interval. Either may therefore decide a check, and the false-accept rate holds for the two together.
    """

    def __init__(self, fast: OnnxModel, slow: OnnxModel) -> None:
        super().__init__([fast, slow])
        self.fast, self.slow, card = fast, slow, slow.card["cascade"]
        self.name, self.description, self.terms, self.view = slow.name, slow.description, slow.terms, slow.view
        self.calibrations, self.evidence = read_calibrations(card["calibration"]), Evidence.from_card(card["evidence"])
        self._weights, self._widening = card["weights"], card["widening"]

    def answer(self, crop: Image.Image) -> Answer:
        members = [self.fast.uncalibrated(self.fast.view.reframe(crop, self.view)), self.slow.uncalibrated(crop)]
        answer = apply_calibrations(geometric_mean(members, self._weights), self.calibrations, detail(crop))
        return replace(answer, evidence=self.evidence, uncorrected=answer.real)

    def fast_answer(self, crop: Image.Image) -> Answer:
        answer = self.fast.answer(self.fast.view.reframe(crop, self.view))
        assert isinstance(answer.real, Distribution)
        return replace(answer, evidence=self.evidence, uncorrected=answer.real.stretched(self._widening))

    def for_check(self, limit: float, false_accept_rate: float) -> Model:
        return _Checker(self, limit, false_accept_rate)

    def as_wrapper(self) -> "Wrapper":
        return self._wrapper("cascade")


class _Checker(Composition):
    def __init__(self, cascade: Cascade, limit: float, rate: float) -> None:
        super().__init__([cascade])
        self.name, self.view, self.evidence = cascade.name, cascade.view, cascade.evidence
        self._cascade, self._limit, self._rate = cascade, limit, rate

    def answer(self, crop: Image.Image) -> Answer:
        answer = self._cascade.fast_answer(crop)
        is_decided = answer.ruling(self._limit, self._rate).decision != Decision.UNDETERMINED
        return answer if is_decided else self._cascade.answer(crop)

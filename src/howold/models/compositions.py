"""Models made of models: calibrated, an ensemble, or averaged over views."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from PIL import Image, ImageOps

from howold.ages import Answer, Calibration, Evidence, Status
from howold.ages.calibration import apply_calibrations
from howold.ages.pooling import geometric_mean, pooled
from howold.errors import ModelError
from howold.faces import Framing
from howold.media.fingerprints import Fingerprints
from howold.models.model import Model

if TYPE_CHECKING:
    from howold.models.registry import ModelLike
    from howold.models.wrapper import Wrapper


class Composition(Model):
    """A model that takes its terms, its cost and its detector from its members."""

    def __init__(self, members: Iterable["ModelLike"]) -> None:
        from howold.models.registry import as_model

        self.members = [as_model(member) for member in members]
        if not self.members:
            raise ModelError("an ensemble needs at least one model")
        self.terms = " And ".join(dict.fromkeys(member.terms for member in self.members))
        self.concurrency = min(filter(None, (member.concurrency for member in self.members)), default=None)
        self.detector_device = self.members[0].detector_device
        self.detector = next((member.detector for member in self.members if member.detector != "default"), "default")
        self.is_paid = any(member.is_paid for member in self.members)
        self.exposure_known = all(member.exposure_known for member in self.members)

    def _wrapper(self, kind: str, **options: Any) -> "Wrapper":
        from howold.models.wrapper import Wrapper

        return Wrapper(kind, terms=self.terms, options=options, members=[m.as_wrapper() for m in self.members])


class Calibrated(Composition):
    """A model whose bias and intervals were fitted to labelled photos. `howold.calibrate` makes one.

    Args:
        model: If it is calibrated already, the new calibrations replace those of the same kind.
        calibrations: By kind of age, "real" or "apparent".
        evidence: For age checks, about the answers of `base`. By default, the model's own.
        pictures: The fingerprints of the photos that it was fitted on.
    """

    def __init__(
        self,
        model: "ModelLike",
        calibrations: Mapping[str, Calibration],
        evidence: Evidence | None = None,
        pictures: Fingerprints | None = None,
    ) -> None:
        super().__init__([model])
        (model,) = self.members
        self.name, self.description, self.view = str(model), model.description, model.view
        self.calibrations, self.evidence = dict(calibrations), evidence or model.evidence
        self._pictures = pictures
        if isinstance(model, Calibrated):
            self.members, self.calibrations = model.members, model.calibrations | self.calibrations
            self._pictures = Fingerprints.union([pictures, model._pictures])

    @property
    def base(self) -> Model:
        """The model before calibration."""
        return self.members[0]

    def answer(self, crop: Image.Image) -> Answer:
        return self.apply(self.base.answer(crop))

    def apply(self, answer: Answer) -> Answer:
        """Calibrates an answer of `base`."""
        calibrated = apply_calibrations(answer, self.calibrations)
        return replace(calibrated, evidence=self.evidence, uncorrected=answer.estimate("real"))

    def training_pictures(self) -> Fingerprints | None:
        return Fingerprints.union([self._pictures, self.base.training_pictures()])

    def as_wrapper(self) -> "Wrapper":
        return replace(
            self.base.as_wrapper(),
            corrections={kind: calibration.as_card() for kind, calibration in self.calibrations.items()},
            fingerprints=self._pictures.as_text() if self._pictures else "",
            evidence=self.evidence.as_card(),
        )


class Ensemble(Composition):
    """Several models as one: the geometric mean of their distributions, or the mean of their ages if any gives a point.

    If a member gives no age for a face, neither does the ensemble. It decides no age check until it is calibrated.

    Args:
        models: Anything that `load_model` takes. Each is shown the crop that it asks for.
        weights: One for each model. By default they count equally.
    """

    def __init__(self, models: Iterable["ModelLike"], weights: Sequence[float] | None = None) -> None:
        super().__init__(models)
        self.weights = [1.0] * len(self.members) if weights is None else [float(weight) for weight in weights]
        if len(self.weights) != len(self.members) or not all(0 < weight < math.inf for weight in self.weights):
            raise ModelError(f"an ensemble needs one weight above 0 for each of its {len(self.members)} models")
        self.name = " + ".join(map(str, self.members))
        self.view = Framing.covering([member.view for member in self.members])

    def answer(self, crop: Image.Image) -> Answer:
        answers = []
        for member in self.members:
            answers.append(member.answer(member.view.reframe(crop, self.view)))
            if answers[-1].status != Status.OK:
                return answers[-1]
        return geometric_mean(answers, self.weights)

    def as_wrapper(self) -> "Wrapper":
        return self._wrapper("ensemble", weights=self.weights)


class ViewAverage(Composition):
    """One model's mean answer for several views of a face, which is steadier than its answer for any one of them.

    If it gives no age for one view, it gives none at all. It decides no age check until it is calibrated.

    Args:
        model: Anything that `load_model` takes. It is asked once for each view.
        mirror: Whether each view is also shown mirrored.
        scales: The margin of each view, as a multiple of the model's own.
    """

    def __init__(self, model: "ModelLike", *, mirror: bool = True, scales: Sequence[float] = (0.95, 1, 1.05)) -> None:
        super().__init__([model])
        if not scales or not all(0.5 <= scale <= 2 for scale in scales):
            raise ModelError(f"scales must be one or more numbers from 0.5 to 2, not {scales}")
        (model,) = self.members
        self.name, self.mirror, self.scales = f"{model}, averaged over views", mirror, list(scales)
        self._views = [replace(model.view, margin=model.view.margin * scale) for scale in scales]
        self.view = Framing.covering(self._views)

    def answer(self, crop: Image.Image) -> Answer:
        crops = [view.reframe(crop, self.view) for view in self._views]
        answers = [self.members[0].answer(one) for one in (*crops, *map(ImageOps.mirror, crops * self.mirror))]
        if failures := [answer for answer in answers if answer.status != Status.OK]:
            return failures[0]
        mean = pooled(answers, [1] * len(answers))
        return Answer(mean.real, mean.apparent)  # the member's evidence is about single views

    def as_wrapper(self) -> "Wrapper":
        return self._wrapper("views", mirror=self.mirror, scales=self.scales)

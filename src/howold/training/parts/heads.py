"""The heads that gradients train. Each has a loss, and turns what is seen into a guess."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid, smooth_l1_loss

from howold.training.parts import losses, targets
from howold.training.parts.necks import Neck
from howold.training.parts.records import Guess, Labels, Seen
from howold.training.parts.targets import OLDEST, Bins

Target = Callable[[Labels], Tensor]
AgeLoss = Callable[[Tensor, Labels, float], Tensor]
"""Of the estimated ages, their labels, and how far training has come, from 0 to 1."""
FeatureLoss = Callable[[Tensor, Tensor], Tensor]
"""Of the neck's output, and the ages."""

_USUAL_AGE, _USUAL_SPREAD = 30, 15  # so that a new layer's outputs start near the labels


class Head(nn.Module):
    reads_landmarks = False

    def __init__(self, neck: Neck, outputs: int, shaping: FeatureLoss | None = None) -> None:
        super().__init__()
        self.neck, self.last, self.shaping = neck, nn.Linear(neck.width, outputs), shaping

    def forward(self, seen: Seen) -> Guess:
        return self.guess(self.last(self.neck(seen)))

    def loss(self, seen: Seen, labels: Labels, progress: float) -> Tensor:
        features = self.neck(seen)
        loss = self.output_loss(self.last(features), labels, progress)
        return loss + self.shaping(features, labels.age) if self.shaping else loss

    def error(self, seen: Seen, labels: Labels) -> Tensor:
        """What early stopping watches."""
        return losses.l1(self(seen).age - labels.age)

    def guess(self, outputs: Tensor) -> Guess:
        raise NotImplementedError

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        raise NotImplementedError


class Softmax(Head):
    """Classes of age. `also` is a further loss on their chances; with `oldest`, no later year is possible."""

    def __init__(
        self,
        neck: Neck,
        target: Target,
        decoder: Literal["mean", "median", "mode"],
        loss: Callable[[Tensor, Tensor], Tensor] = losses.cross_entropy,
        also: Callable[[Tensor, Tensor], Tensor] | None = None,
        bins: Bins | None = None,
        oldest: int = OLDEST,
    ) -> None:
        bins = bins or Bins()
        super().__init__(neck, len(bins.centres))
        self.bins, self.target, self.decoder, self.main, self.also, self.oldest = (
            bins,
            target,
            decoder,
            loss,
            also,
            oldest,
        )

    def logs(self, outputs: Tensor) -> Tensor:
        return (outputs - 1e4 * (self.bins.centres > self.oldest)).log_softmax(1)

    def guess(self, outputs: Tensor) -> Guess:
        chances = self.logs(outputs).exp()
        if self.decoder == "median":
            return Guess(targets.median(by_year := self.bins.spread(chances)), by_year)
        centres = self.bins.centres
        return Guess((chances * centres).sum(1) if self.decoder == "mean" else centres[chances.argmax(1)])

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        logs, banded = self.logs(outputs), ~labels.band[:, 0].isnan()
        target = self.target(labels._replace(age=labels.age.clamp(max=self.oldest)))
        if banded.any():  # a band says only that the age is inside it, so the head's own shape there is kept
            inside = targets.between(*labels.band[banded].T) * (self.bins.spread(logs[banded].exp()).detach() + 1e-6)
            target[banded] = inside / inside.sum(1, keepdim=True)
        loss = self.main(logs, self.bins.gather(target))
        if self.also and not banded.all():
            loss = loss + self.also(self.bins.spread(logs[~banded].exp()), labels.age[~banded])
        return loss


class Scalar(Head):
    """One number: the age or, if `squashed`, the logit of the age over 100."""

    def __init__(self, neck: Neck, loss: AgeLoss, *, squashed: bool = False) -> None:
        super().__init__(neck, 1)
        self.main, self.squashed = loss, squashed

    def guess(self, outputs: Tensor) -> Guess:
        return Guess(OLDEST * outputs[:, 0].sigmoid() if self.squashed else _USUAL_AGE + _USUAL_SPREAD * outputs[:, 0])

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return self.main(self.guess(outputs).age, labels, progress)


class Ordinal(Head):
    """A hundred questions, "older than k?", each with its own weights."""

    def __init__(self, neck: Neck, shaping: FeatureLoss | None = None, outputs: int = OLDEST) -> None:
        super().__init__(neck, outputs, shaping)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs

    def guess(self, outputs: Tensor) -> Guess:
        return Guess(targets.count(self.logits(outputs).sigmoid()))

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return losses.ranks(self.logits(outputs), targets.ordinal(labels.age))


class Coral(Ordinal):
    """The questions share their weights and differ only in a bias, so their answers cannot cross."""

    _STEP = 30  # the biases must spread tens of logits apart, in a short training

    def __init__(self, neck: Neck) -> None:
        super().__init__(neck, outputs=1)
        self.biases = nn.Parameter(torch.arange(OLDEST, 0, -1) / OLDEST)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs + self._STEP * (self.biases - 1 + _USUAL_AGE / OLDEST)


class Corn(Ordinal):
    """Each question is conditional on passing the one before."""

    def __init__(self, neck: Neck) -> None:
        super().__init__(neck)
        nn.init.constant_(self.last.bias, 3.75)  # a steady chance of passing, which halves by the usual age

    def guess(self, outputs: Tensor) -> Guess:
        return Guess(targets.count(logsigmoid(outputs).cumsum(1).exp()))

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return losses.conditional_ranks(outputs, targets.ordinal(labels.age))


class RegressionRanking(Ordinal):
    """An ordinal and a scalar estimate from one neck, averaged (Deng 2021)."""

    def __init__(self, neck: Neck) -> None:
        super().__init__(neck, outputs=OLDEST + 1)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs[:, 1:]

    def guess(self, outputs: Tensor) -> Guess:
        return Guess((super().guess(outputs).age + _USUAL_AGE + _USUAL_SPREAD * outputs[:, 0]) / 2)

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        scalar = _USUAL_AGE + _USUAL_SPREAD * outputs[:, 0]
        return super().output_loss(outputs, labels, progress) + losses.l1(scalar - labels.age)


class Embedding(Head):
    """Its last layer is features for a later stage, arranged by age. It gives no guess."""

    def __init__(self, neck: Neck, loss: FeatureLoss) -> None:
        super().__init__(neck, 64)
        self.main = loss

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return self.main(outputs, labels.age)

    def error(self, seen: Seen, labels: Labels) -> Tensor:
        return self.loss(seen, labels, 1)


class Attribute(Head):
    """Gender or race, as a stage of an age method. Its class never leaves the network."""

    def __init__(self, neck: Neck, name: str, classes: int) -> None:
        super().__init__(neck, classes)
        self.name = name

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return class_loss(outputs, getattr(labels, self.name))

    def error(self, seen: Seen, labels: Labels) -> Tensor:
        return self.loss(seen, labels, 1)


class Multitask(Scalar):
    """Age, gender, landmarks and pose from one neck (Ranjan 2017). A missing label adds no loss."""

    reads_landmarks = True

    def __init__(self, neck: Neck, loss: AgeLoss, genders: int) -> None:
        super().__init__(neck, loss)
        self.sizes = [1, genders, 10, 2]
        self.last = nn.Linear(neck.width, sum(self.sizes))

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        age, gender, landmarks, pose = outputs.split(self.sizes, 1)
        x, y = labels.landmarks[:, 0::2], labels.landmarks[:, 1::2]
        turn = torch.stack([x[:, 2] - x[:, :2].mean(1), y[:, 2] - y[:, :2].mean(1)], 1)  # the nose against the eyes
        others = (
            class_loss(gender, labels.gender) + smooth_l1_loss(landmarks, labels.landmarks) + smooth_l1_loss(pose, turn)
        )
        aged = ~labels.age.isnan()
        return 0.1 * others + (super().output_loss(age[aged], labels.rows(aged), progress) if aged.any() else 0)


def class_loss(logits: Tensor, classes: Tensor) -> Tensor:
    known = ~classes.isnan()
    return cross_entropy(logits[known], classes[known].long(), reduction="sum") / known.sum().clamp(min=1)

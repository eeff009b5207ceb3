"""Heads that are trained by gradient descent. Each has a loss, and turns the backbone's output into a prediction."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid, smooth_l1_loss

from howold.training.parts import losses, targets
from howold.training.parts.necks import Neck
from howold.training.parts.records import BackboneOutput, HeadOutput, Labels
from howold.training.parts.targets import OLDEST, Bins

Target = Callable[[Labels], Tensor]
"""Encodes labels as [batch, 101] target probabilities."""
AgeLoss = Callable[[Tensor, Labels, float], Tensor]
"""A loss on the predicted ages, given their labels and the progress of training from 0 to 1."""
FeatureLoss = Callable[[Tensor, Tensor], Tensor]
"""A loss on the neck's output, given the true ages."""

_USUAL_AGE, _USUAL_SPREAD = 30, 15  # so that a new layer's outputs start near the labels


class Head(nn.Module):
    """A neck and a linear layer of `outputs` units. A subclass defines `decode` and `output_loss`."""

    reads_landmarks = False
    """If true, augmentation does not mirror, rotate or shift the crop."""

    def __init__(self, neck: Neck, outputs: int, feature_loss: FeatureLoss | None = None) -> None:
        super().__init__()
        self.neck, self.last, self.feature_loss = neck, nn.Linear(neck.width, outputs), feature_loss

    def forward(self, inputs: BackboneOutput) -> HeadOutput:
        return self.decode(self.last(self.neck(inputs)))

    def loss(self, inputs: BackboneOutput, labels: Labels, progress: float) -> Tensor:
        features = self.neck(inputs)
        loss = self.output_loss(self.last(features), labels, progress)
        return loss + self.feature_loss(features, labels.age) if self.feature_loss else loss

    def error(self, inputs: BackboneOutput, labels: Labels) -> Tensor:
        """Returns the validation metric that early stopping uses."""
        return losses.l1(self(inputs).age - labels.age)

    def decode(self, outputs: Tensor) -> HeadOutput:
        """Turns the last layer's outputs into ages."""
        raise NotImplementedError

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        """Returns the batch's mean loss. `progress` runs from 0 to 1 during training."""
        raise NotImplementedError


class Softmax(Head):
    """A classifier over ages.

    Args:
        neck: Usually `trainer.neck()`.
        target: Encodes the labels as probabilities.
        decoder: Which statistic of the predicted distribution is the age.
        loss: A function of the log-probabilities and the target.
        extra_loss: A function of the probabilities of each year and the true ages, added to `loss`.
        bins: The classes. By default there is one for each year.
        oldest: Older classes get no probability.
    """

    def __init__(
        self,
        neck: Neck,
        target: Target,
        decoder: Literal["mean", "median", "mode"],
        loss: Callable[[Tensor, Tensor], Tensor] = losses.cross_entropy,
        extra_loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        bins: Bins | None = None,
        oldest: int = OLDEST,
    ) -> None:
        bins = bins or Bins()
        super().__init__(neck, len(bins.centres))
        self.bins, self.target, self.decoder, self.oldest = bins, target, decoder, oldest
        self.criterion, self.extra_loss = loss, extra_loss

    def log_probs(self, outputs: Tensor) -> Tensor:
        return (outputs - 1e4 * (self.bins.centres > self.oldest)).log_softmax(1)

    def decode(self, outputs: Tensor) -> HeadOutput:
        probabilities = self.log_probs(outputs).exp()
        if self.decoder == "median":
            return HeadOutput(targets.median(by_year := self.bins.spread(probabilities)), by_year)
        centres = self.bins.centres
        return HeadOutput(
            (probabilities * centres).sum(1) if self.decoder == "mean" else centres[probabilities.argmax(1)]
        )

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        log_probs, banded = self.log_probs(outputs), ~labels.band[:, 0].isnan()
        target = self.target(labels._replace(age=labels.age.clamp(max=self.oldest)))
        if banded.any():  # a band says only that the age is inside it, so the head's own shape there is kept
            inside = targets.between(*labels.band[banded].T) * (
                self.bins.spread(log_probs[banded].exp()).detach() + 1e-6
            )
            target[banded] = inside / inside.sum(1, keepdim=True)
        loss = self.criterion(log_probs, self.bins.gather(target))
        if self.extra_loss and not banded.all():
            loss = loss + self.extra_loss(self.bins.spread(log_probs[~banded].exp()), labels.age[~banded])
        return loss


class Scalar(Head):
    """A regressor with one output: the age or, with `sigmoid`, the logit of age / 100."""

    def __init__(self, neck: Neck, loss: AgeLoss, *, sigmoid: bool = False) -> None:
        super().__init__(neck, 1)
        self.criterion, self.sigmoid = loss, sigmoid

    def decode(self, outputs: Tensor) -> HeadOutput:
        return HeadOutput(
            OLDEST * outputs[:, 0].sigmoid() if self.sigmoid else _USUAL_AGE + _USUAL_SPREAD * outputs[:, 0]
        )

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return self.criterion(self.decode(outputs).age, labels, progress)


class Ordinal(Head):
    """OR-CNN (Niu 2016): 100 binary classifiers for "older than k?", each with its own weights."""

    def __init__(self, neck: Neck, feature_loss: FeatureLoss | None = None, outputs: int = OLDEST) -> None:
        super().__init__(neck, outputs, feature_loss)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs

    def decode(self, outputs: Tensor) -> HeadOutput:
        return HeadOutput(targets.count(self.logits(outputs).sigmoid()))

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return losses.ranks(self.logits(outputs), targets.ordinal(labels.age))


class Coral(Ordinal):
    """CORAL (Cao 2020): the classifiers share their weights and differ only in bias, so ranks are consistent."""

    _STEP = 30  # the biases must spread tens of logits apart, in a short training

    def __init__(self, neck: Neck) -> None:
        super().__init__(neck, outputs=1)
        self.biases = nn.Parameter(torch.arange(OLDEST, 0, -1) / OLDEST)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs + self._STEP * (self.biases - 1 + _USUAL_AGE / OLDEST)


class Corn(Ordinal):
    """CORN (Shi 2023): each classifier is conditional on the one before it."""

    def __init__(self, neck: Neck) -> None:
        super().__init__(neck)
        nn.init.constant_(self.last.bias, 3.75)  # so that the initial prediction is the usual age

    def decode(self, outputs: Tensor) -> HeadOutput:
        return HeadOutput(targets.count(logsigmoid(outputs).cumsum(1).exp()))

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return losses.conditional_ranks(outputs, targets.ordinal(labels.age))


class RegressionRanking(Ordinal):
    """An ordinal and a scalar estimate from one neck, averaged (Deng 2021)."""

    def __init__(self, neck: Neck) -> None:
        super().__init__(neck, outputs=OLDEST + 1)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs[:, 1:]

    def decode(self, outputs: Tensor) -> HeadOutput:
        return HeadOutput((super().decode(outputs).age + _USUAL_AGE + _USUAL_SPREAD * outputs[:, 0]) / 2)

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        scalar = _USUAL_AGE + _USUAL_SPREAD * outputs[:, 0]
        return super().output_loss(outputs, labels, progress) + losses.l1(scalar - labels.age)


class Embedding(Head):
    """Learns an embedding that is ordered by age, for a later stage. It predicts no age."""

    def __init__(self, neck: Neck, loss: FeatureLoss) -> None:
        super().__init__(neck, 64)
        self.criterion = loss

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return self.criterion(outputs, labels.age)

    def error(self, inputs: BackboneOutput, labels: Labels) -> Tensor:
        return self.loss(inputs, labels, 1)


class Attribute(Head):
    """A gender or race classifier inside an age method. The exported model never outputs its class."""

    def __init__(self, neck: Neck, name: str, classes: int) -> None:
        super().__init__(neck, classes)
        self.name = name

    def output_loss(self, outputs: Tensor, labels: Labels, progress: float) -> Tensor:
        return class_loss(outputs, getattr(labels, self.name))

    def error(self, inputs: BackboneOutput, labels: Labels) -> Tensor:
        return self.loss(inputs, labels, 1)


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

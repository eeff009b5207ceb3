"""The batches that pass between backbone, head and loss. The first axis of every tensor is the batch."""

from typing import NamedTuple

from torch import Tensor

THUMBNAIL_SIDE = 48


class BackboneOutput(NamedTuple):
    """The input of every neck and head."""

    features: Tensor
    thumbnail: Tensor
    """RGB bytes, [batch, 3, 48, 48], for the methods that look at pixels themselves."""


class Labels(NamedTuple):
    """The labels of some faces. An unknown label is NaN."""

    age: Tensor
    spread: Tensor
    """The standard deviation of the votes behind an apparent age."""
    band: Tensor
    """[batch, 2]: the first and last year, where `age` is only a band's middle."""
    gender: Tensor
    race: Tensor
    landmarks: Tensor
    """[batch, 10]: each landmark's offset from the alignment template, in hundredths of the crop."""

    def rows(self, which: Tensor) -> "Labels":
        return Labels(*(column[which] for column in self))

    def to(self, like: Tensor) -> "Labels":
        return Labels(*(column.to(like.device) for column in self))


class HeadOutput(NamedTuple):
    """The output of a head, and of the module that a recipe returns."""

    age: Tensor
    probabilities: Tensor | None = None
    """[batch, 101]. Given only if `age` is their median."""

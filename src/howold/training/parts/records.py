"""What passes between the parts. Every tensor's first axis is the batch."""

from typing import NamedTuple

from torch import Tensor

THUMBNAIL_SIDE = 48


class Seen(NamedTuple):
    features: Tensor
    thumbnail: Tensor
    """RGB bytes, [batch, 3, 48, 48], for the methods that look at pixels themselves."""


class Labels(NamedTuple):
    """What is unknown is NaN."""

    age: Tensor
    spread: Tensor
    """Of the crowd's guesses."""
    band: Tensor
    """[batch, 2]: the first and last year, where `age` is only a band's middle."""
    gender: Tensor
    race: Tensor
    landmarks: Tensor
    """[batch, 10]: how far each lies from its place in the template, in hundredths of the crop."""

    def rows(self, which: Tensor) -> "Labels":
        return Labels(*(column[which] for column in self))

    def to(self, like: Tensor) -> "Labels":
        return Labels(*(column.to(like.device) for column in self))


class Guess(NamedTuple):
    age: Tensor
    chances: Tensor | None = None
    """[batch, 101], only where `age` is their median."""

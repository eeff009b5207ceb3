"""Recognising a picture after it was renamed, resized or saved again, without keeping it."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.media.picture import Picture

_SIDE, _FREQUENCIES = 32, 11
_BYTES = 16
_MOST_DIFFERING_BITS = 10


def fingerprint(picture: Picture) -> bytes:
    """Returns 120 bits: the signs of the picture's coarsest cosine components."""
    grey = np.asarray(picture.fitted(256).convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX))
    return np.packbits((_cosines() @ grey @ _cosines().T).ravel()[1:] > 0).tobytes().ljust(_BYTES, b"\0")


@cache
def _cosines() -> NDArray[np.float64]:
    return np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(_SIDE) + 0.5) * np.pi / _SIDE)


class Fingerprints:
    def __init__(self, prints: Iterable[bytes]) -> None:
        self._words = np.frombuffer(b"".join(prints), "<u8").reshape(-1, 2).T.copy()

    @classmethod
    def from_text(cls, text: str) -> "Fingerprints":
        return cls([b64decode(text)])

    def as_text(self) -> str:
        return b64encode(np.unique(self._words.T, axis=0).tobytes()).decode()

    @classmethod
    def union(cls, sets: Iterable["Fingerprints | None"]) -> "Fingerprints | None":
        """Returns None if none of `sets` is known."""
        known = [one._words.T.tobytes() for one in sets if one]
        return cls(known) if known else None

    def __contains__(self, wanted: bytes) -> bool:
        return bool(self.like(wanted).any())

    def like(self, wanted: bytes) -> NDArray[np.bool_]:
        first, second = np.frombuffer(wanted, "<u8")
        differing = np.bitwise_count(self._words[0] ^ first) + np.bitwise_count(self._words[1] ^ second)
        return differing <= _MOST_DIFFERING_BITS


def near_pairs(prints: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """Yields the indices of each two fingerprints that show the same picture, including each with itself."""
    known = Fingerprints(prints)
    return ((row, int(other)) for row, mark in enumerate(prints) for other in np.flatnonzero(known.like(mark))[:8])

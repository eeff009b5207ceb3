"""The face detector: a scan at a few scales proposes faces, and a second look at each one decides."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from howold.faces import boxes
from howold.faces.align import Framing, Points
from howold.faces.boxes import BOX, SCORE, XS, YS, Rows
from howold.media import Picture
from howold.network import BUNDLED, Network

MIN_SCORE = 0.6
_PROPOSAL_SCORE = 0.45

# The network knows faces of 8 to 250 px, so no single scale serves both a portrait and a crowd.
_PORTRAIT_SIDES = (128, 256)
_GROUP_PIXELS = 800_000
# Even a doubtful face this small at the network's input suggests smaller ones, so the scale is doubled.
_HINT_SIZE, _HINT_SCORE = 16, 0.35
_TILE, _TILE_OVERLAP = 1280, 128

_SECOND_LOOK = Framing(side=128, margin=2.0)
_SAME_PLACE_IOU = 0.3


@dataclass(frozen=True)
class Detection:
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, inside the picture."""
    landmarks: Points
    """Left eye, right eye, nose, left and right corner of the mouth, as seen in the upright face."""
    score: float | None
    """None when the face was assumed, not found."""

    @classmethod
    def filling(cls, picture: Picture) -> "Detection":
        """An upright face that fills the picture."""
        side = math.sqrt(picture.width * picture.height)
        landmarks = (Framing(side=1, margin=1).landmarks - (0.5 + 0.5j)) * side
        return cls((0, 0, picture.width, picture.height), landmarks + complex(picture.width, picture.height) / 2, None)

    @property
    def size(self) -> float:
        """The square root of the box's area, in pixels."""
        left, top, right, bottom = self.box
        return math.sqrt((right - left) * (bottom - top))


class Detector:
    def __init__(self, device: str = "cpu") -> None:
        self._network = Network(BUNDLED / "detector.onnx", "detector", device)

    def detect(self, picture: Picture, min_score: float = MIN_SCORE) -> list[Detection]:
        """Every face, largest first."""
        proposals = self._scan(picture)
        proposals = boxes.merge(proposals[proposals[:, SCORE] >= min(_PROPOSAL_SCORE, min_score)])
        # Smallest first: it needs the most detail, which the others then find decoded.
        proposals = proposals[np.argsort(boxes.areas(proposals[:, BOX]))]
        looks = (self._second_look(picture, proposal, min_score) for proposal in proposals)
        return sorted((face for face in looks if face and face.size > 0), key=lambda face: -face.size)

    def _scan(self, picture: Picture) -> Rows:
        long_side = max(picture.width, picture.height)
        scale = min(max(long_side, _PORTRAIT_SIDES[0]), _PORTRAIT_SIDES[1]) / long_side
        passes = [self._pass(picture, scale)]
        group_scale = min(0.5, math.sqrt(_GROUP_PIXELS / (picture.width * picture.height)))
        if group_scale > 1.25 * scale:
            scale = group_scale
            passes.append(self._pass(picture, scale))
        while scale < 0.75 and (boxes.areas(passes[-1][:, BOX]) * scale**2 < _HINT_SIZE**2).any():
            scale = min(2 * scale, 1)
            passes.append(self._pass(picture, scale))
        return np.concatenate(passes)

    def _pass(self, picture: Picture, scale: float) -> Rows:
        """Proposals at one scale, in the picture's pixels. Tiles keep the network's memory bounded."""
        image = picture.scaled(scale)
        starts = (range(0, max(side - _TILE_OVERLAP, 1), _TILE - _TILE_OVERLAP) for side in image.size)
        found = []
        for left, top in product(*starts):
            right, bottom = min(left + _TILE, image.width), min(top + _TILE, image.height)
            rows = self._propose(image.crop((left, top, right, bottom)))
            rows[:, XS] = (rows[:, XS] + left) * (picture.width / image.width)
            rows[:, YS] = (rows[:, YS] + top) * (picture.height / image.height)
            found.append(rows)
        return np.concatenate(found)

    def _propose(self, image: Image.Image) -> Rows:
        multiple = self._network.card["input"]["multiple_of"]
        width, height = (math.ceil(side / multiple) * multiple for side in image.size)
        cells = self._network(np.asarray(image.crop((0, 0, width, height))))  # pads with black
        return cells[:, cells[SCORE] >= _HINT_SCORE].T.astype(np.float64)

    def _second_look(self, picture: Picture, proposal: Rows, min_score: float) -> Detection | None:
        """Seen upright, centred and at a good size, real faces score high and most false ones do not.

        The landmarks found here also depend less on how the picture was turned.
        """
        step, origin = _SECOND_LOOK.place(boxes.landmarks(proposal))
        rows = self._propose(picture.warp(step, origin, _SECOND_LOOK.side))
        left, top, right, bottom = proposal[BOX]
        centre = (complex(left + right, top + bottom) / 2 - origin) / step
        half = math.sqrt(boxes.areas(proposal[BOX])) / abs(step) / 2
        expected = np.array([centre.real - half, centre.imag - half, centre.real + half, centre.imag + half])
        # A neighbour's face in the same crop must not vouch for this one.
        seen = boxes.merge(rows[boxes.iou(expected, rows[:, BOX]) > _SAME_PLACE_IOU])
        if not len(seen) or seen[0, SCORE] < min_score:
            return None
        left, top, right, bottom = proposal[BOX].clip(0, [picture.width, picture.height] * 2).tolist()
        return Detection((left, top, right, bottom), origin + step * boxes.landmarks(seen[0]), float(seen[0, SCORE]))


def subject(faces: list[Detection], picture: Picture) -> Detection | None:
    """The large central face: the one that a portrait is of, and that its label belongs to."""
    return max(faces, key=lambda face: prominence(face.box, (picture.width, picture.height)), default=None)


def prominence(box: tuple[float, float, float, float], picture_size: tuple[int, int]) -> float:
    """A face's size less its distance from the picture's centre."""
    left, top, right, bottom = box
    off_centre = math.hypot(left + right - picture_size[0], top + bottom - picture_size[1]) / 2
    return math.sqrt((right - left) * (bottom - top)) - off_centre

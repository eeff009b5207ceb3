"""The face detector: a scan at a few scales proposes faces, and a second look at each one decides."""

import math
from functools import partial
from itertools import product

import numpy as np
from PIL import Image

from howold.faces import boxes
from howold.faces.align import Framing, Points
from howold.faces.boxes import BOX, SCORE, XS, YS, Rows
from howold.faces.detection import Detection
from howold.media import Picture
from howold.network import bundled
from howold.parallel import map_list

MIN_SCORE = 0.6
_PROPOSAL_SCORE, _SURE_SCORE = 0.45, 0.85

# The network knows faces of 8 to 250 px, so no single scale serves both a portrait and a crowd.
_LARGEST_FACE = 250
_PORTRAIT_SIDE = 272
_SMALLEST_SIDE = 128
# Even a doubtful face this small at the network's input suggests smaller ones, so the scale is doubled.
_HINT_SIZE, _HINT_SCORE = 16, 0.35
_TILE, _TILE_OVERLAP = 1280, 128

_SECOND_LOOK = Framing(side=128, margin=2.0)
_SAME_PLACE_IOU = 0.3
_AGE_CROP_DETAIL = 2.3  # times the second look's


class Detector:
    def __init__(self, device: str = "cpu") -> None:
        self._network = bundled("detector", device).result()

    def detect(self, picture: Picture, min_score: float = MIN_SCORE, workers: int | None = 1) -> list[Detection]:
        """Every face, largest first."""
        faces = self._detect(picture, min_score, workers)
        # The network finds sideways faces, but places their landmarks differently enough to move an age by a year.
        if faces and (quarters := round(faces[0].roll / (math.pi / 2)) % 4):
            upright = picture.turned(quarters)
            again = [face.turned(-quarters, upright) for face in self._detect(upright, min_score, workers)]
            faces = sorted(_distinct(again + faces), key=lambda face: -face.size)
        return faces

    def _detect(self, picture: Picture, min_score: float, workers: int | None) -> list[Detection]:
        proposals = self._scan(picture)
        proposals = boxes.merge(proposals[proposals[:, SCORE] >= min(_PROPOSAL_SCORE, min_score)])
        looks = map_list(partial(self._confirm, picture, min_score), proposals, workers)
        return sorted(_distinct([face for face in looks if face]), key=lambda face: -face.size)

    def _scan(self, picture: Picture) -> Rows:
        """Proposals from a pass for portraits, one for groups, and finer ones for as long as tiny faces show."""
        long_side = max(picture.width, picture.height)
        if long_side < _SMALLEST_SIDE:
            zoom = math.ceil(_SMALLEST_SIDE / long_side)
            enlarged = picture.whole().resize((picture.width * zoom, picture.height * zoom), Image.Resampling.BILINEAR)
            return self._pass(enlarged, 1 / zoom)
        image, reduction = picture.reduced(math.ceil(long_side / _PORTRAIT_SIDE))
        found = latest = self._pass(image, reduction)
        while reduction > picture.overview_reduction or (reduction > 1 and _hints_at_smaller(latest, reduction)):
            finer = picture.overview_reduction if reduction > picture.overview_reduction else reduction // 2
            image, reduction = picture.reduced(finer)
            latest = self._pass(image, reduction)
            # Seen too close, a large face falls apart into several; the coarser pass has it whole.
            latest = latest[boxes.areas(latest[:, BOX]) < (_LARGEST_FACE * reduction) ** 2]
            found = np.concatenate([found, latest])
        return found

    def _pass(self, image: Image.Image, reduction: float) -> Rows:
        """Proposals in the full picture's pixels. Tiles keep the network's memory bounded."""
        starts = (range(0, max(side - _TILE_OVERLAP, 1), _TILE - _TILE_OVERLAP) for side in image.size)
        found = []
        for left, top in product(*starts):
            right, bottom = min(left + _TILE, image.width), min(top + _TILE, image.height)
            rows = self._propose(image.crop((left, top, right, bottom)))
            rows[:, XS] = (rows[:, XS] + left) * reduction
            rows[:, YS] = (rows[:, YS] + top) * reduction
            found.append(rows)
        return np.concatenate(found)

    def _propose(self, image: Image.Image) -> Rows:
        multiple = self._network.card["input"]["multiple_of"]
        width, height = (math.ceil(side / multiple) * multiple for side in image.size)
        cells = self._network(np.asarray(image.crop((0, 0, width, height))))  # pads with black
        return cells[:, cells[SCORE] >= _HINT_SCORE].T.astype(np.float64)

    def _confirm(self, picture: Picture, min_score: float, proposal: Rows) -> Detection | None:
        left, top, right, bottom = proposal[BOX].clip(0, [picture.width, picture.height] * 2).tolist()
        face = Detection((left, top, right, bottom), boxes.landmarks(proposal), float(proposal[SCORE]))
        # The scan saw a portrait's subject as well as a second look would.
        if proposal[SCORE] >= max(_SURE_SCORE, min_score) and face.size >= max(picture.width, picture.height) / 4:
            return face
        score, landmarks = self._second_look(picture, proposal)
        return Detection(face.box, landmarks, score) if score >= max(min_score, _HINT_SCORE) and face.size else None

    def _second_look(self, picture: Picture, proposal: Rows) -> tuple[float, Points]:
        """A new score and landmarks. Seen upright, centred and at a good size, most false faces score low."""
        step, origin = _SECOND_LOOK.place(boxes.landmarks(proposal))
        rows = self._propose(picture.warp(step, origin, _SECOND_LOOK.side, spare=_AGE_CROP_DETAIL))
        left, top, right, bottom = proposal[BOX]
        centre = (complex(left + right, top + bottom) / 2 - origin) / step
        half = math.sqrt(boxes.areas(proposal[BOX])) / abs(step) / 2
        expected = np.array([centre.real - half, centre.imag - half, centre.real + half, centre.imag + half])
        # A neighbour's face in the same crop must not vouch for this one.
        seen = boxes.merge(rows[boxes.iou(expected, rows[:, BOX]) > _SAME_PLACE_IOU])
        if not len(seen):
            return 0, boxes.landmarks(proposal)
        return float(seen[0, SCORE]), origin + step * boxes.landmarks(seen[0])


def _distinct(faces: list[Detection]) -> list[Detection]:
    """Two loose proposals can lead the second look to one face; the earlier, better one stays."""
    noses = np.array([face.landmarks[2] for face in faces])
    return [face for n, face in enumerate(faces) if not (abs(noses[:n] - noses[n]) < 0.15 * face.size).any()]


def _hints_at_smaller(rows: Rows, reduction: int) -> bool:
    return bool((boxes.areas(rows[:, BOX]) < (_HINT_SIZE * reduction) ** 2).any())

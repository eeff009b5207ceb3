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
_HINT_SIZE, _HINT_SCORE = 20, 0.25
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
        proposals = boxes.merge(self._scan(picture))
        proposals = proposals[proposals[:, SCORE] >= min(_PROPOSAL_SCORE, min_score)]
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
        while _needs_closer_look(picture, reduction, latest, found):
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
        score, box, landmarks = float(proposal[SCORE]), proposal[BOX], boxes.landmarks(proposal)
        # The scan saw a sure portrait's subject as well as a second look would.
        is_portrait = boxes.areas(box) >= (max(picture.width, picture.height) / 4) ** 2
        if not (is_portrait and score >= max(_SURE_SCORE, min_score)):
            score, box, landmarks = self._second_look(picture, box, landmarks)
        left, top, right, bottom = box.clip(0, [picture.width, picture.height] * 2).tolist()
        face = Detection((left, top, right, bottom), landmarks, score)
        return face if score >= max(min_score, _HINT_SCORE) and face.size else None

    def _second_look(self, picture: Picture, box: Rows, landmarks: Points) -> tuple[float, Rows, Points]:
        """A new score, box and landmarks. Seen upright, centred and at a good size, most false faces score low."""
        step, origin = _SECOND_LOOK.place(landmarks)
        rows = self._propose(picture.warp(step, origin, _SECOND_LOOK.side, spare=_AGE_CROP_DETAIL))
        expected = boxes.moved(box, (boxes.centre(box) - origin) / step, 1 / abs(step))
        # A neighbour's face in the same crop must not vouch for this one.
        seen = boxes.merge(rows[boxes.iou(expected, rows[:, BOX]) > _SAME_PLACE_IOU])
        if not len(seen):
            return 0, box, landmarks
        # The scan overrates the size of a tiny face, which would let it past the least size to be judged.
        growth = math.sqrt(boxes.areas(seen[0, BOX]) / boxes.areas(expected))
        box = boxes.moved(box, origin + step * boxes.centre(seen[0, BOX]), growth)
        return float(seen[0, SCORE]), box, origin + step * boxes.landmarks(seen[0])


def _distinct(faces: list[Detection]) -> list[Detection]:
    """Two loose proposals can lead the second look to one face; the earlier, better one stays."""
    noses = np.array([face.landmarks[2] for face in faces])
    return [face for n, face in enumerate(faces) if not (abs(noses[:n] - noses[n]) < 0.15 * face.size).any()]


def _needs_closer_look(picture: Picture, reduction: int, latest: Rows, found: Rows) -> bool:
    if reduction == 1:
        return False
    no_sure_face = reduction == picture.overview_reduction and not (found[:, SCORE] >= MIN_SCORE).any()
    tiny_faces = (boxes.areas(latest[:, BOX]) < (_HINT_SIZE * reduction) ** 2).any()
    return bool(reduction > picture.overview_reduction or no_sure_face or tiny_faces)

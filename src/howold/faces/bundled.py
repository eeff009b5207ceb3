"""The bundled face detector: a scan at a few scales proposes faces, and a second look at each one decides."""

import cmath
import math
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from howold.faces import boxes
from howold.faces.align import Framing
from howold.faces.boxes import BOX, HIDDEN, LANDMARKS, SCORE, XS, YS, Rows
from howold.faces.detection import Detection, could_be_corners, refuse_corners
from howold.faces.finder import MIN_SCORE, FaceFinder, Findings, apart_from
from howold.faces.location import FaceLocation, typical_landmarks
from howold.faces.quality import MIN_SIZE
from howold.media import Picture
from howold.network import Network, bundled
from howold.parallel import map_list

_LOOK_WEIGHT, _MOST_LOST = 0.7, 0.25  # the second look has most of the say, but cannot clear a strong proposal
_PROPOSAL_SCORE, _THOROUGH_PROPOSAL_SCORE, _LEAST_SCORE = 0.4, 0.25, 0.1
# The least score of a suspect, by how many times it fits across the picture: the more places, the more false ones.
_SUSPECT_FITS, _SUSPECT_SCORES = (8, 32, 128), (0.42, 0.5, 0.55)
_MOST_ASKEW = math.radians(25)

# The network knows faces of 8 to 250 px, so no single scale serves both a portrait and a crowd.
_LARGEST_FACE = 250
_PORTRAIT_SIDE = 272
_SMALLEST_SIDE = 128
# Even a doubtful face this small at the network's input suggests smaller ones, so the scale is doubled.
_HINT_SIZE, _HINT_SCORE = 20, 0.35
_LARGEST_MISSED = 80  # such a closer pass adds only what the one before could have missed
_TILE, _TILE_OVERLAP, _BORDER = 1280, 128, 32

SECOND_LOOK = Framing(side=128, margin=2.0)
_SAME_PLACE_IOU = 0.3
_GIVEN_BOX_SCALES = (0.6, 1.5)  # a given box may hold the whole head, or only the eyes and the mouth
_AGE_CROP_DETAIL = 2.3  # times the second look's


class BundledDetector(FaceFinder):
    """Runs the bundled network, which is loaded on first use, or another howold detector file's `network`.

    With `thorough`, every picture is also scanned at full size, which misses fewer distant faces.
    """

    _repeat_iou = 0.45

    def __init__(
        self,
        min_score: float = MIN_SCORE,
        *,
        thorough: bool = False,
        device: str = "cpu",
        network: Network | None = None,
    ) -> None:
        super().__init__(min_score, thorough=thorough)
        self._device, self._own_network, self.is_default = device, network, network is None

    @property
    def terms(self) -> str:
        return self._network.card["terms"]

    @property
    def _network(self) -> Network:
        return self._own_network or bundled("detector", self._device).result()

    @property
    def _min_score(self) -> float:
        return max(self.min_score, _LEAST_SCORE)

    @property
    def _least_proposal(self) -> float:
        return min(_THOROUGH_PROPOSAL_SCORE if self.thorough else _PROPOSAL_SCORE, self._min_score)

    def search(self, picture: Picture, workers: int | None = 1) -> Findings:
        faces, suspects = self._search(picture, workers)
        # The network finds sideways faces, but places their landmarks differently enough to move an age by a year.
        if faces and (quarters := round(faces[0].roll / (math.pi / 2)) % 4):
            upright = picture.turned(quarters)
            more = [[face.turned(-quarters, upright) for face in some] for some in self._search(upright, workers)]
            faces, suspects = _distinct(more[0] + faces, self._repeat_iou), more[1] + suspects
        return Findings(faces, apart_from(faces, suspects))

    def _face_in(
        self, picture: Picture, given: Detection, place: FaceLocation, search: Callable[[], Findings]
    ) -> FaceLocation | None:
        """Looks only at the box, unless the picture is searched anyway or no upright face shows there."""
        box, numbers = np.array(place.box), np.asarray(given.box, float)
        if self.thorough and (face := super()._face_in(picture, given, place, search)):
            return face
        if face := self._look_at(picture, box):
            return face
        if could_be_corners(numbers, picture) and (face := self._look_at(picture, numbers)):
            refuse_corners(numbers, np.array(face.box), picture)
        for scale in _GIVEN_BOX_SCALES:
            if face := self._look_at(picture, boxes.moved(box, boxes.centre(box), scale)):
                return face
        return super()._face_in(picture, given, place, search)

    def _look_at(self, picture: Picture, box: Rows) -> FaceLocation | None:
        seen = self._second_look(picture, np.concatenate([[0], box, typical_landmarks(box).view(float), [0]]))
        seen = self._confirm(picture, seen) if seen[SCORE] else seen
        return FaceLocation.of_row(seen, picture) if seen[SCORE] >= self._min_score else None

    def _search(self, picture: Picture, workers: int | None) -> Findings:
        proposals = boxes.merge(self._scan(picture, workers))
        proposals = proposals[proposals[:, SCORE] >= self._least_proposal]
        rows = map_list(partial(self._confirm, picture), proposals, workers)
        seen = [face for row in rows if (face := FaceLocation.of_row(row, picture)).size]
        faces = [face for face in seen if (face.score or 0) >= self._min_score]
        if not self.thorough:
            return Findings(_distinct(faces, self._repeat_iou), [])
        suspects = [face for face in seen if _least_suspicion(face, picture) <= (face.score or 0) < self._min_score]
        return Findings(_distinct(faces, self._repeat_iou), suspects)

    def _scan(self, picture: Picture, workers: int | None) -> Rows:
        """Returns proposals from a pass for portraits, one for groups, and closer ones for tiny faces."""
        long_side = max(picture.width, picture.height)
        if long_side < _SMALLEST_SIDE:
            zoom = math.ceil(_SMALLEST_SIDE / long_side)
            enlarged = picture.whole().resize((picture.width * zoom, picture.height * zoom), Image.Resampling.BILINEAR)
            return self._pass(enlarged, 1 / zoom)
        image, reduction = picture.reduced(math.ceil(long_side / _PORTRAIT_SIDE))
        passes = [self._pass(image, reduction)]
        if reduction > picture.overview_reduction:
            image, reduction = picture.reduced(picture.overview_reduction)
            # Seen too close, a large face falls apart into several; the coarser pass has it whole.
            passes.append(_smaller_than(_LARGEST_FACE * reduction, self._pass(image, reduction, workers)))
        insist = not any((rows[:, SCORE] >= MIN_SCORE).any() for rows in passes)  # before saying "no face"
        while reduction > 1 and (self.thorough or insist or _hints_at_more(passes[-1], reduction)):
            image, reduction = picture.reduced(reduction // 2)
            passes.append(_smaller_than(_LARGEST_MISSED * reduction, self._pass(image, reduction, workers)))
            insist = False
        rows = np.concatenate(passes)
        return np.concatenate([rows, self._pass_beside(rows, picture, workers)]) if self.thorough else rows

    def _pass_beside(self, found: Rows, picture: Picture, workers: int | None) -> Rows:
        """Scans with large faces painted out and a border added, since the network overlooks a face beside either."""
        is_large = picture.width * picture.height > _TILE**2
        image, reduction = picture.reduced(picture.overview_reduction if is_large else 1)
        canvas = ImageDraw.Draw(image := ImageOps.expand(image, _BORDER))
        for box in boxes.merge(found[found[:, SCORE] >= MIN_SCORE])[:, BOX] / reduction + _BORDER:
            if boxes.areas(box) >= _LARGEST_MISSED**2:
                canvas.ellipse(boxes.moved(box, boxes.centre(box), 1.2).tolist(), fill="grey")
        rows = _smaller_than(_LARGEST_FACE * reduction, self._pass(image, reduction, workers))
        rows[:, 1:HIDDEN] -= _BORDER * reduction
        return rows

    def _pass(self, image: Image.Image, reduction: float, workers: int | None = 1) -> Rows:
        """Returns proposals in the full picture's pixels. Tiles bound the network's memory, and share out the work."""

        def in_tile(corner: tuple[int, ...]) -> Rows:
            left, top = corner
            right, bottom = min(left + _TILE, image.width), min(top + _TILE, image.height)
            rows = self._propose(image.crop((left, top, right, bottom)))
            rows[:, XS] = (rows[:, XS] + left) * reduction
            rows[:, YS] = (rows[:, YS] + top) * reduction
            return rows

        starts = (range(0, max(side - _TILE_OVERLAP, 1), _TILE - _TILE_OVERLAP) for side in image.size)
        return np.concatenate(map_list(in_tile, list(product(*starts)), workers))

    def _propose(self, image: Image.Image) -> Rows:
        multiple = self._network.card["input"]["multiple_of"]
        width, height = (math.ceil(side / multiple) * multiple for side in image.size)
        cells = self._network(np.asarray(image.crop((0, 0, width, height))))  # pads with black
        return cells[:, cells[SCORE] >= min(self._least_proposal, _THOROUGH_PROPOSAL_SCORE)].T.astype(np.float64)

    def _confirm(self, picture: Picture, proposal: Rows) -> Rows:
        seen = self._second_look(picture, proposal)
        if abs(cmath.phase(_turn(seen) / _turn(proposal))) > _MOST_ASKEW:  # the scan mistook which way is up
            seen = self._second_look(picture, seen)
        else:  # two readings make a steadier crop than either
            seen[LANDMARKS] = (seen[LANDMARKS] + proposal[LANDMARKS]) / 2
        seen[SCORE] = proposal[SCORE] + max(_LOOK_WEIGHT * (seen[SCORE] - proposal[SCORE]), -_MOST_LOST)
        # The scan overrates the size of a tiny face, which would let it past the least size to be judged.
        if boxes.areas(seen[BOX]) >= MIN_SIZE**2:
            seen[BOX] = (seen[BOX] + proposal[BOX]) / 2
        return seen

    def _second_look(self, picture: Picture, proposal: Rows) -> Rows:
        """Measures the proposal again. Seen upright, centred and at a good size, most false faces score low."""
        box, (step, origin) = proposal[BOX], SECOND_LOOK.place(boxes.landmarks(proposal))
        rows = self._propose(picture.warp(step, origin, SECOND_LOOK.side, spare=_AGE_CROP_DETAIL))
        expected = boxes.moved(box, (boxes.centre(box) - origin) / step, 1 / abs(step))
        # A neighbour's face in the same crop must not vouch for this one.
        rows = boxes.merge(rows[boxes.iou(expected, rows[:, BOX]) > _SAME_PLACE_IOU])
        if not len(rows):
            return np.concatenate([[0], proposal[1:]])
        seen = rows[0]
        growth = math.sqrt(boxes.areas(seen[BOX]) / boxes.areas(expected))
        box = boxes.moved(box, origin + step * boxes.centre(seen[BOX]), growth)
        return np.concatenate([[seen[SCORE]], box, (origin + step * boxes.landmarks(seen)).view(float), seen[HIDDEN:]])


def _least_suspicion(face: FaceLocation, picture: Picture) -> float:
    fits = math.sqrt(picture.width * picture.height) / face.size
    return float(np.interp(math.log(fits), np.log(_SUSPECT_FITS), _SUSPECT_SCORES))


def _turn(row: Rows) -> complex:
    return SECOND_LOOK.place(boxes.landmarks(row))[0]


def _distinct(faces: list[FaceLocation], repeat_iou: float) -> list[FaceLocation]:
    """Drops repeats and sorts by size. Two loose proposals can lead to one face; the earlier, better one stays."""
    noses, places = np.array([face.landmarks[2] for face in faces]), np.array([face.box for face in faces])

    def is_repeat(n: int) -> bool:
        same_nose = abs(noses[:n] - noses[n]) < 0.15 * faces[n].size
        return bool((same_nose | (boxes.iou(places[n], places[:n]) > repeat_iou)).any())

    return sorted((face for n, face in enumerate(faces) if not is_repeat(n)), key=lambda face: -face.size)


def _hints_at_more(rows: Rows, reduction: int) -> bool:
    return bool((_smaller_than(_HINT_SIZE * reduction, rows)[:, SCORE] >= _HINT_SCORE).any())


def _smaller_than(size: float, rows: Rows) -> Rows:
    return rows[boxes.areas(rows[:, BOX]) < size**2]

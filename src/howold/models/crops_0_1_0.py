"""Showing a backend the pixels that howold 0.1.0 showed it, so that the replies which 0.1.0 stored are found again.

A reply's key is made from the pixels shown. Since 0.1.0, the detector was retuned and colours are converted to sRGB.
"""

from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from howold.faces import BundledDetector, FaceFinder, FaceLocation, boxes, main_face
from howold.faces.align import Points
from howold.faces.boxes import BOX, SCORE, Rows
from howold.media import Picture
from howold.models.model import Model
from howold.network import BUNDLED, Network

_LEAST_SCORE, _PROPOSAL_SCORE, _SURE_SCORE = 0.35, 0.45, 0.85
_SAME_FACE_IOU, _SAME_NOSE = 0.3, 0.3  # the distance between the noses is a share of the face's size
_found: WeakKeyDictionary[Picture, dict[tuple[float, bool], list[FaceLocation]]] = WeakKeyDictionary()


def crop_for(
    model: Model, detector: FaceFinder, picture: Picture, face: FaceLocation, *, only_face: bool = False
) -> Image.Image:
    """Returns the crop of `face` that `model` is shown. It is 0.1.0's crop if the model has replies from 0.1.0."""
    landmarks = face.landmarks
    if model.has_replies_from_0_1_0 and detector.is_default and not face.is_given:  # 0.1.0 took no other landmarks
        picture, landmarks = unconverted(picture), _old_landmarks(detector, picture, face, model.detector_device)
    return model.view.crop(picture, landmarks, only_face=only_face)


def unconverted(picture: Picture) -> Picture:
    """Returns the picture in its file's own colour space, as 0.1.0 read it."""
    return Picture((picture.width, picture.height), lambda n: picture.reduced_as_stored(n)[0])


def _old_landmarks(detector: FaceFinder, picture: Picture, face: FaceLocation, device: str) -> Points:
    """Returns where 0.1.0 placed this face's landmarks. A face that it missed keeps its own."""
    searches, settings = _found.setdefault(picture, {}), (detector.min_score, detector.thorough)
    if settings not in searches:  # one search serves all the faces of a crowd
        old = _OldDetector(detector.min_score, thorough=detector.thorough, network=_old_network(device))
        searches[settings] = old.detect(unconverted(picture))
    same = [
        one
        for one in searches[settings]
        if abs(one.landmarks[2] - face.landmarks[2]) < _SAME_NOSE * face.size
        and boxes.iou(np.array(face.box), np.array([one.box]))[0] > _SAME_FACE_IOU
    ]
    return (main_face(same, picture) or face).landmarks


@cache
def _old_network(device: str) -> Network:
    return Network(BUNDLED / "detector-0.1.0.onnx", "detector", device)


class _OldDetector(BundledDetector):
    """Overrides the steps in which 0.1.0 differed. If an inherited step changes, its old form belongs here."""

    _repeat_iou = np.inf

    @property
    def _min_score(self) -> float:
        return max(self.min_score, _LEAST_SCORE)

    @property
    def _least_proposal(self) -> float:
        return min(_PROPOSAL_SCORE, self.min_score)

    def _pass_beside(self, found: Rows, picture: Picture, workers: int | None) -> Rows:
        return found[:0]

    def _propose(self, image: Image.Image) -> Rows:
        rows = super()._propose(image)
        return rows[rows[:, SCORE] >= np.float32(_LEAST_SCORE)]

    def _confirm(self, picture: Picture, proposal: Rows) -> Rows:
        is_portrait = boxes.areas(proposal[BOX]) >= (max(picture.width, picture.height) / 4) ** 2
        is_sure = proposal[SCORE] >= max(_SURE_SCORE, self.min_score)
        return proposal if is_portrait and is_sure else self._second_look(picture, proposal)

"""YuNet, the face detector of OpenCV's model zoo, run by ONNX Runtime."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from howold.errors import ModelError
from howold.faces import boxes
from howold.faces.boxes import BOX, HIDDEN, SCORE, XS, YS, Rows
from howold.faces.finder import FaceFinder, Findings
from howold.faces.location import FaceLocation
from howold.media import Picture
from howold.network import Network
from howold.parallel import map_list

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{part}_{stride}" for stride in _STRIDES for part in ("cls", "obj", "bbox", "kps")]

# The network knows faces of about 10 to 300 px, so one scale serves portraits and tight crops, and another groups.
_PORTRAIT_SIDE, _GROUP_SIDE, _BORDER = 160, 640, 16
_LARGEST_FACE, _LARGEST_MISSED = 300, 64  # a closer scale adds only what the one before could have missed
_HINT_SIZE, _HINT_SCORE = 24, 0.25  # even a doubtful face this small at the network's input suggests smaller ones
_SUSPECT_SCORE = 0.5
_SURE_SCORE = 0.9  # the network finds an upside-down face too, but with a lower score and wrong landmarks
_TURNED_SUSPECT_SCORE, _TURNED_SCORE = 0.7, 0.85  # three more copies give three times the false faces
_UPRIGHT_LEAD = 0.02  # a turned copy overrules the upright picture only if the face scores this much higher there
_SAME_FACE_IOU, _PART_OF_FACE = 0.35, 0.6


class _Tile(NamedTuple):
    """A piece of a scaled copy of the picture. Its point p shows the picture at origin + step * p."""

    image: Image.Image
    step: complex
    origin: complex
    largest_face: float


class YuNet(FaceFinder):
    """Scans at several scales. For a file with a fixed input size, small scales share one run of the network."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        shape = network.inputs[0].shape
        if len(shape) != 4 or not set(_OUTPUTS) <= set(network.output_names):
            raise ModelError(
                f"{network.name} is neither a howold detector nor a YuNet file with the outputs cls_8 to kps_32 "
                "(2023 or later); wrap any other detector in a function, as docs/extending.md shows"
            )
        self._network, self._is_fixed = network, all(isinstance(side, int) for side in shape[2:])
        self._input_size = (shape[3], shape[2]) if self._is_fixed else (_GROUP_SIDE + 2 * _BORDER,) * 2

    @property
    def terms(self) -> str:
        return "those of its file. OpenCV Zoo publishes YuNet under the MIT licence."

    def search(self, picture: Picture, workers: int | None = 1) -> Findings:
        long_side = max(picture.width, picture.height)
        side = min(long_side, _GROUP_SIDE)
        sides = [_PORTRAIT_SIDE, side] if side > 1.25 * _PORTRAIT_SIDE else [_PORTRAIT_SIDE]
        overviews = [(_scaled(picture, side), _LARGEST_FACE) for side in sides]
        rows = latest = self._scan(picture, overviews, 0, workers)
        look_closer = not (rows[:, SCORE] >= self.min_score).any()  # before saying that there is no face
        while side < long_side and (self.thorough or look_closer or _hints_at_more(latest, long_side / side)):
            side, look_closer = min(2 * side, long_side), False
            latest = self._scan(picture, [(_scaled(picture, side), _LARGEST_MISSED)], 0, workers)
            rows = np.concatenate([rows, latest])
        rows = boxes.merge(rows)
        rows = rows[rows[:, SCORE] >= min(self.min_score, _SUSPECT_SCORE)]
        if self.thorough or not (rows[:, SCORE] >= _SURE_SCORE).any():  # the network knows only upright faces
            turned = [boxes.merge(self._scan(picture, overviews, quarters, workers)) for quarters in (1, 2, 3)]
            rows = _with_turned(rows, np.concatenate(turned))
        return self._by_score([face for row in rows if (face := FaceLocation.of_row(row, picture)).size])

    def _scan(
        self, picture: Picture, copies: list[tuple[Image.Image, int]], quarters: int, workers: int | None
    ) -> Rows:
        """Returns the proposals in scaled copies of the picture, each given with the largest face to take from it."""
        tiles = [tile for image, largest in copies for tile in self._tiles(picture, image, quarters, largest)]
        sheets = _packed(tiles, self._input_size) if self._is_fixed else [[(tile, (0, 0))] for tile in tiles]
        return np.concatenate(map_list(self._read_sheet, sheets, workers))

    def _tiles(self, picture: Picture, image: Image.Image, quarters: int, largest_face: int) -> Iterator[_Tile]:
        step = 1j**quarters * max(picture.width, picture.height) / max(image.size)
        image = image.rotate(90 * quarters, expand=True)
        if max(image.size) + 2 * _BORDER <= min(self._input_size):  # a face that fills the picture needs room around it
            image = ImageOps.expand(image, _BORDER)
        origin = (complex(picture.width, picture.height) - step * complex(*image.size)) / 2
        width, height = self._input_size
        for left, top in product(_starts(image.width, width), _starts(image.height, height)):
            piece = image.crop((left, top, min(left + width, image.width), min(top + height, image.height)))
            yield _Tile(piece, step, origin + step * complex(left, top), largest_face)

    def _read_sheet(self, placed: list[tuple[_Tile, tuple[int, int]]]) -> Rows:
        width, height = self._input_size if self._is_fixed else map(_padded, placed[0][0].image.size)
        sheet = Image.new("RGB", (width, height))
        for tile, corner in placed:
            sheet.paste(tile.image, corner)
        proposals = self._propose(sheet)
        return np.concatenate([_in_picture(proposals, tile, corner) for tile, corner in placed])

    def _propose(self, sheet: Image.Image) -> Rows:
        bgr = np.asarray(sheet).transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")
        outputs, found = self._network.run(bgr, _OUTPUTS), []
        for level, stride in enumerate(_STRIDES):
            classes, objectness, box, points = (output[0] for output in outputs[4 * level : 4 * level + 4])
            scores = np.sqrt((classes * objectness).clip(0, 1))
            cells = np.flatnonzero(scores >= _HINT_SCORE)
            corners = np.column_stack(np.divmod(cells, sheet.width // stride)[::-1])
            centres, halves = corners + box[cells, :2], np.exp(box[cells, 2:]) / 2
            places = np.hstack([centres - halves, centres + halves, np.tile(corners, 5) + points[cells]])
            found.append(np.column_stack([scores[cells], places * stride, np.zeros(len(cells))]))
        return np.concatenate(found)


def _scaled(picture: Picture, long_side: int) -> Image.Image:
    scale = long_side / max(picture.width, picture.height)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    return picture.reduced(max(int(1 / scale), 1))[0].resize(size, Image.Resampling.BILINEAR)


def _padded(side: int) -> int:
    return math.ceil(side / _STRIDES[-1]) * _STRIDES[-1]


def _starts(length: int, tile: int) -> range:
    overlap = min(_LARGEST_MISSED, tile // 2)
    return range(0, max(length - overlap, 1), tile - overlap)


def _packed(tiles: list[_Tile], size: tuple[int, int]) -> list[list[tuple[_Tile, tuple[int, int]]]]:
    """Lays tiles out on sheets of that size, each to the right of or below those before it."""
    sheets: list[list[tuple[_Tile, tuple[int, int]]]] = []
    right, bottom = size
    for tile in reversed(tiles):
        width, height = tile.image.size
        if right + width <= size[0]:
            corner = right, 0
        elif bottom + height <= size[1]:
            corner = 0, bottom
        else:
            sheets.append([])
            corner = right, bottom = 0, 0
        sheets[-1].append((tile, corner))
        right, bottom = max(right, corner[0] + width), max(bottom, corner[1] + height)
    return sheets


def _in_picture(proposals: Rows, tile: _Tile, corner: tuple[int, int]) -> Rows:
    """Returns the proposals that are centred on the tile, in the picture's pixels."""
    centres = (proposals[:, 1:3] + proposals[:, 3:5]) / 2 - corner
    on_tile = ((centres >= 0) & (centres < tile.image.size)).all(axis=1)
    rows = proposals[on_tile & (boxes.areas(proposals[:, BOX]) < tile.largest_face**2)]
    points = tile.origin + tile.step * (rows[:, XS] + 1j * rows[:, YS] - complex(*corner))
    rows[:, XS], rows[:, YS] = points.real, points.imag
    rows[:, BOX] = np.sort(rows[:, BOX].reshape(-1, 2, 2), axis=1).reshape(-1, 4)  # a turn swaps the corners
    return rows


def _hints_at_more(rows: Rows, reduction: float) -> bool:
    return bool((boxes.areas(rows[:, BOX]) < (_HINT_SIZE * reduction) ** 2).any())


def _with_turned(upright: Rows, turned: Rows) -> Rows:
    """Returns one row for each face. Rows are never averaged, since those of a wrong turn have wrong landmarks."""
    turned = turned[turned[:, SCORE] >= _TURNED_SUSPECT_SCORE]
    turned[turned[:, SCORE] < _TURNED_SCORE, SCORE] = _SUSPECT_SCORE
    rows, ranks = (
        np.concatenate([upright, turned]),
        np.concatenate([upright[:, SCORE] + _UPRIGHT_LEAD, turned[:, SCORE]]),
    )
    kept = np.empty((0, HIDDEN + 1))
    for number in np.argsort(-ranks, kind="stable"):
        box, better = rows[number, BOX], kept[:, BOX]
        is_part = number >= len(upright) and (boxes.shared_areas(box, better) > _PART_OF_FACE * boxes.areas(box)).any()
        if not (is_part or (boxes.iou(box, better) > _SAME_FACE_IOU).any()):
            kept = np.vstack([kept, rows[number]])
    return kept

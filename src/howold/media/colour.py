"""From the colours that a file declares, HDR included, to the sRGB that the models were trained on."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFilter

from howold.media import heif

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

Conversion = Callable[[Image.Image], Image.Image]
"""Gives a new RGB image in sRGB, with no metadata."""
Floats = NDArray[np.float64]


class Cicp(NamedTuple):
    """A colour space by the codes of ITU-T H.273, as video, HEIC, AVIF and PNG give them."""

    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (_PQ, _HLG)


_LINEAR, _PQ, _DCI, _HLG = 8, 16, 17, 18
_ADOBE = -1  # H.273 has no code for Adobe RGB
_GAMMAS = {_LINEAR: 1.0, _DCI: 2.6, _ADOBE: 2.2}  # viewers show the curves of ordinary video as they show sRGB's
_D65 = (0.3127, 0.3290)
# The x and y of red, green and blue. Those of standard-definition video are close enough to sRGB's to be left out.
_SRGB = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_BT2020 = ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046))
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_PRIMARIES = {9: _BT2020, 11: _P3, 12: _P3, _ADOBE: ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06))}
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000  # ITU-R BT.2408
_KNEE = 0.85  # the share of white's light above which highlights are compressed
_GRID = 52  # a point at every fifth level
_UNSEEN_LEVELS = 2


def conversion_for(image: Image.Image, file: bytes) -> Conversion | None:
    """For the image's pixels once they are RGB, or None if they are sRGB. Pillow drops some tags that `file` has."""
    profile = image.info.get("icc_profile")
    cicp = _cicp(image, file)
    if cicp and (cicp.is_hdr or image.format == "PNG" or not profile):
        return from_cicp(cicp)
    if profile and isinstance(profile, bytes):
        is_grey = Image.getmodebase(image.mode) == "L" and image.mode != "P"
        return from_profile(profile) if profile[16:20] == b"RGB " or (profile[16:20] == b"GRAY" and is_grey) else None
    return from_cicp(Cicp(_ADOBE, _ADOBE)) if _exif_says_adobe_rgb(image) else None


@lru_cache(maxsize=16)
def from_profile(profile: bytes) -> Conversion | None:
    """None if the ICC profile changes nothing that can be seen, or is damaged, so that the plain colours are best."""
    from PIL import ImageCms

    if (cicp := _cicp_in_profile(profile)) and cicp.is_hdr:  # LittleCMS would make PQ's 10,000 nits white
        return from_cicp(cicp)
    mode = {b"GRAY": "L", b"CMYK": "CMYK"}.get(profile[16:20], "RGB")
    try:
        transform = ImageCms.buildTransform(BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    conversion = partial(_transformed, transform, mode)
    probe = Image.fromarray((_lattice(6)[None] * 255).round().astype(np.uint8)).convert(mode)
    change = np.asarray(conversion(probe), int) - np.asarray(probe.convert("RGB"))
    return conversion if abs(change).max() > _UNSEEN_LEVELS else None


@lru_cache(maxsize=16)
def from_cicp(cicp: Cicp) -> Conversion | None:
    if not (cicp.is_hdr or cicp.primaries in _PRIMARIES or cicp.transfer in _GAMMAS):
        return None
    unstated = cicp.is_hdr and cicp.primaries == 2
    to_xyz = _to_xyz(_BT2020 if unstated else _PRIMARIES.get(cicp.primaries, _SRGB))
    light = _light(_lattice(_GRID), cicp.transfer, to_xyz[1]) @ np.linalg.solve(_to_xyz(_SRGB), to_xyz).T
    light = (_tone_mapped(light) if cicp.is_hdr else light).clip(0, 1)
    levels = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return partial(_looked_up, ImageFilter.Color3DLUT(_GRID, levels.astype(np.float32).ravel()))


def _transformed(transform: "ImageCmsTransform", mode: str, image: Image.Image) -> Image.Image:
    converted = transform.apply(image if image.mode == mode else image.convert(mode))
    converted.info = {}
    return converted


def _looked_up(table: ImageFilter.Color3DLUT, image: Image.Image) -> Image.Image:
    converted = image.filter(table)
    converted.info = {}
    return converted


def _lattice(steps: int) -> Floats:
    """Evenly spread colours, with red changing fastest."""
    return np.indices((steps,) * 3).reshape(3, -1)[::-1].T / (steps - 1)


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> Floats:
    *colours, white = ((x / y, 1, (1 - x - y) / y) for x, y in (*primaries, _D65))
    matrix = np.transpose(colours)
    return matrix * np.linalg.solve(matrix, white)


def _light(signal: Floats, transfer: int, luminances: Floats) -> Floats:
    """Linear light, in which a white shirt is 1. The constants of PQ and HLG are those of ITU-R BT.2100."""
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        return ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610) * 10_000 / _WHITE_NITS
    if transfer == _HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        return scene * (scene @ luminances)[:, None] ** 0.2 * _HLG_PEAK_NITS / _WHITE_NITS
    if transfer in _GAMMAS:
        return signal ** _GAMMAS[transfer]
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _tone_mapped(light: Floats) -> Floats:
    """Leaves all but highlights alone, and squeezes all that is brighter under white."""
    excess = (light - _KNEE).clip(0) / (1 - _KNEE)
    return light.clip(max=_KNEE) + (1 - _KNEE) * excess / (1 + excess)


def _cicp(image: Image.Image, file: bytes) -> Cicp | None:
    if image.format in ("HEIF", "AVIF") and (codes := heif.colour_codes(file)):
        return Cicp(*codes)
    if image.format == "PNG" and (place := file.find(b"\0\0\0\4cICP", 0, file.find(b"IDAT"))) > 0:
        return Cicp(*file[place + 8 : place + 10])
    if nclx := image.info.get("nclx_profile"):
        return Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
    return None


def _cicp_in_profile(profile: bytes) -> Cicp | None:
    for entry in range(132, min(132 + 12 * int.from_bytes(profile[128:132]), len(profile)), 12):
        if profile[entry : entry + 4] == b"cicp":
            place = int.from_bytes(profile[entry + 4 : entry + 8]) + 8
            return Cicp(*profile[place : place + 2].ljust(2, b"\0"))
    return None


def _exif_says_adobe_rgb(image: Image.Image) -> bool:
    """Cameras mark it so, and embed no profile."""
    with suppress(Exception):  # damaged metadata is no reason to refuse sound pixels
        if b"R03\0" in image.info.get("exif", b""):  # parsing every photo's EXIF would take longer
            return image.getexif().get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
    return False

"""Any mode, depth or orientation to the upright 8-bit RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from howold.errors import PictureError
from howold.media.colour import from_profile
from howold.media.formats import check_size

_CHANNELS = (1, 3, 4)
_TURN_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8; from 5 on, width and height swap."""
    try:
        tag = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata is no reason to refuse sound pixels
        return 1
    return int(tag) if tag in _TURN_UPRIGHT else 1


def upright_rgb(image: Image.Image) -> Image.Image:
    return upright_rgb_and_rgba(image)[0]


def upright_rgb_and_rgba(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    """Returns the picture on white and, if it has transparency, its RGBA pixels as they are stored."""
    image.load()  # first, because loading a TIFF applies its orientation and drops the tag
    turn = _TURN_UPRIGHT.get(orientation(image))
    rgb, rgba = _rgb(image)
    return rgb if turn is None else rgb.transpose(turn), rgba


def from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[0] in _CHANNELS:
        if array.shape[2] in _CHANNELS and array.size:
            raise PictureError(f"an array of shape {array.shape} is ambiguous: its channels could be first or last")
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise PictureError(
            f"an array of shape {array.shape} is not a picture; "
            "give [height, width] for grey, or 3 (RGB) or 4 (RGBA) channels, first or last"
        )
    check_size(array.shape[1], array.shape[0])
    if array.ndim == 3 and array.shape[2] == 4 and (array[..., 3] == array[0, 0, 3]).all():
        array = array[..., :3]  # padding, or alpha on a scale of its own
    return Image.fromarray(_eight_bit(array))


def _rgb(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these to 0..255
        grey = _eight_bit(np.asarray(image))
        white_is_zero = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
        image = Image.fromarray(255 - grey if white_is_zero else grey)
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")) and profile[16:20] == b"CMYK":
        image = to_srgb(image) if (to_srgb := from_profile(profile)) else image
    if rgba := image.convert("RGBA") if image.has_transparency_data else None:
        image = Image.new("RGB", image.size, "white")
        image.paste(rgba, mask=rgba)
    return image if image.mode == "RGB" else image.convert("RGB"), rgba


def _eight_bit(values: NDArray[Any]) -> NDArray[np.uint8]:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "uif":
        raise PictureError(f"pixels of type {values.dtype} are not supported; give uint8, uint16 or floats")
    low, high = values.min().item(), values.max().item()
    if values.dtype.kind == "f":
        white = 1 if high <= 1.5 else 255
        # Resampling overshoots the range a little; standardised values, such as -1..1, miss it by far.
        if low >= -0.2 * high and high <= 1.5 * white:
            return (values * (255 / white)).round().clip(0, 255).astype(np.uint8)
    elif low >= 0 and high < 2**16:
        # Scanners keep 10 or 12 bits in 16, so the bright pixels tell the depth; a stuck one does not.
        bright = int(np.quantile(values, 0.999))
        return (values >> max(0, bright.bit_length() - 8)).clip(max=255).astype(np.uint8)
    raise PictureError(
        f"{values.dtype} pixels from {low:.4g} to {high:.4g} are ambiguous; "
        "give integers of up to 16 bits, or floats in 0..1 or 0..255"
    )

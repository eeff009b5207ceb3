"""What a picture would cost to decode, judged from its header."""

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from howold.media.formats import read_header
from howold.server.limits import MEGA, Limits

_LEAST_SIDE = 64  # the detector pads a sliver, so it costs as much as a strip this wide
# Past this size, a file must be large enough to be a photo: those spend a byte on 2 to 30 pixels.
_PIXELS_ON_TRUST, _MOST_PIXELS_A_BYTE = 50 * MEGA, 100


def checked_pixels(upload: UploadFile, limits: Limits) -> int:
    try:
        width, height = read_header(upload.file).size
    except Exception:  # opening the picture will name the cause, before it decodes anything
        return 0
    pixels = max(width, _LEAST_SIDE) * max(height, _LEAST_SIDE)
    if pixels > limits.pixels:
        raise HTTPException(422, f"{width}x{height} pixels is over the limit of {limits.pixels / MEGA:g} megapixels")
    if pixels > max(_PIXELS_ON_TRUST, _MOST_PIXELS_A_BYTE * (upload.size or 0)):
        raise HTTPException(422, f"{width}x{height} pixels is too many for a file of {upload.size:,} bytes")
    return pixels

"""What a picture's file holds besides the picture that was read: frames, pages, a clip or a second picture."""

import re
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from itertools import islice

from PIL import ExifTags, Image

from howold.errors import PictureError
from howold.media import concatenated, heif, jpeg, pixels, similarity, tiff
from howold.media.formats import open_header
from howold.media.picture import Picture

FRAMES, PAGES, CLIP, SECOND_PICTURE = "further frames", "further pages", "a motion photo's clip", "a second picture"

_MOST_COMPARED = 16  # a phone's portrait has about eight maps and mattes
_MOST_FALSE_STARTS = 4  # each costs a scan of the rest, and a maker's data has one in about 50 MB
_CHEAP_PIXELS = 1_000_000
# The start of a file, or what marks old QuickTime, Ogg, MPEG-PS and MPEG-TS.
_VIDEO_MARK = re.compile(
    rb"(?s)" + concatenated.FILE_START + rb"|moov\0\0\0.mvhd|OggS\0\x02|\0\0\x01\xba.{8,17}\0\0\x01[\xbb\xe0]"
    rb"|G@[\0\x11].{185}(?:G[@-_\0-\x1f].{186}){4}|G@\0.{189}(?:G[@-_\0-\x1f].{190}){4}"
)
_PICTURE_START = re.compile(
    rb"(?s)\xff\xd8\xff[\xc0-\xfe]|\x89PNG\r\n|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}..\0\0[(l|]\0\0\0"
    rb"|\0\0\0.ftyp(?:hei|mif1|avif)"
)
_JPEG_END = re.compile(rb"\xff[\xd8\xd9]")  # its own end, or the start of the next if that is missing
# How Ultra HDR, ISO 21496, Apple, Google and Samsung announce a gain map, a depth map or a matte.
_MAP_LABELS = (
    b"hdrgm",
    b"iso:ts:21496",
    b"GainMap",
    b"apple:photo",
    b'"Depth"',
    b"GDepth",
    b"DepthMap",
    b"depthData",
    b"depthmap",
)
_MOTION_LABEL = re.compile(rb"""(MotionPhoto|MicroVideo)(=["']|>)1""")


def extra_content_of_file(data: bytes, image: Image.Image, picture: Picture) -> str | None:
    """Names what else the file holds.

    `image` was opened from `data`, and `picture` is what was read of it. The file's maps join its `layers`.
    """
    try:
        return next(_further_content(data, image, picture), None)
    except Exception:  # the picture itself is sound, and what follows it may be anything
        return "further content that is damaged"


def extra_content_of_image(image: Image.Image) -> str | None:
    """Names the extra content that a PIL image tells of without its file."""
    if getattr(image, "is_animated", False):
        return {"TIFF": PAGES, "MPO": SECOND_PICTURE, "HEIF": SECOND_PICTURE}.get(image.format or "", FRAMES)
    xmp = image.info.get("xmp")
    return CLIP if isinstance(xmp, bytes) and _MOTION_LABEL.search(xmp) else None


def _further_content(data: bytes, image: Image.Image, picture: Picture) -> Iterator[str]:
    main_pixels, end = image.width * image.height, _end(data, 0, image)
    if image.format == "TIFF":
        for number, (place, directory) in enumerate(islice(tiff.directories(BytesIO(data)), 1, None)):
            if not tiff.is_reduced(directory) or number == _MOST_COMPARED:
                yield PAGES
            page = open_header(BytesIO(tiff.starting_at(place, data)))
            end = max(end, _end(data, 0, page))
            if _is_too_large(page, main_pixels) or not _is_copy(page, picture, main_pixels):
                yield PAGES
    elif image.format in ("HEIF", "AVIF"):
        if heif.has_sequence(data):
            yield FRAMES
        if heif.has_second_picture(data):
            yield SECOND_PICTURE
    elif getattr(image, "is_animated", False):
        yield FRAMES
    # Makers index what they append in many ways, and editors drop the index, so only the content is trusted.
    if _VIDEO_MARK.search(data, end):
        yield CLIP
    for number, (start, other) in enumerate(_appended_pictures(data, end)):
        if number == _MOST_COMPARED or getattr(other, "is_animated", False) or _is_too_large(other, main_pixels):
            yield SECOND_PICTURE
        if not _is_copy(other, picture, main_pixels):
            shown = _reduced(picture, similarity.SKETCH_SIDE)
            if not (
                any(label in data for label in _MAP_LABELS) and similarity.is_map(pixels.upright_rgb(other), shown)
            ):
                yield SECOND_PICTURE
            picture.layers.append(partial(_decode, data, start))  # a smooth photo can pass for a map


def _appended_pictures(data: bytes, place: int) -> Iterator[tuple[int, Image.Image]]:
    false_starts = 0
    while found := _PICTURE_START.search(data, place):
        try:
            other = open_header(BytesIO(data[found.start() :]))
        except (PictureError, OSError, ValueError):  # a maker's data that only starts like a picture
            place, false_starts = found.end(), false_starts + 1
            if false_starts > _MOST_FALSE_STARTS:
                raise
        else:
            place = max(_end(data, found.start(), other), found.end())
            yield found.start(), other


def _decode(data: bytes, start: int) -> Image.Image:
    return pixels.upright_rgb(open_header(BytesIO(data[start:])))


def _is_too_large(other: Image.Image, main_pixels: int) -> bool:
    """Returns whether it is too large to be a preview or a map. Decoding it could cost any amount."""
    return other.width * other.height > max(main_pixels, _CHEAP_PIXELS)


def _is_copy(other: Image.Image, picture: Picture, main_pixels: int) -> bool:
    """Returns whether `other` shows the same as the picture, or nothing at all."""
    other_pixels = other.width * other.height
    # A picture of the same size is no preview, and may differ in a small face alone.
    side = similarity.SKETCH_SIDE * (4 if other_pixels == main_pixels else 1)
    other.draft(None, (2 * side, 2 * side))
    other = pixels.upright_rgb(other)
    return similarity.is_blank(other) or (
        other_pixels <= main_pixels and similarity.is_copy(other, _reduced(picture, side), side)
    )


def _reduced(picture: Picture, side: int) -> Image.Image:
    return picture.reduced_as_stored(max(min(picture.width, picture.height) // (2 * side), 1))[0]


def _end(data: bytes, start: int, image: Image.Image) -> int:
    """Where the picture that begins at `start` ends. Too early an answer costs only a longer search."""
    match image.format:
        case "JPEG":
            return _jpeg_end(data, start)
        case "PNG":
            place = start + 8
            while place < len(data) and data[place + 4 : place + 8] != b"IEND":
                place += 12 + int.from_bytes(data[place : place + 4])
            return place + 12
        case "WEBP":
            return start + 8 + int.from_bytes(data[start + 4 : start + 8], "little")
        case "BMP":
            return start + max(int.from_bytes(data[start + 2 : start + 6], "little"), 2)
        case "HEIF" | "AVIF":
            return start + heif.end(data[start:])
        case "TIFF":
            tags, names = getattr(image, "tag_v2", {}), ExifTags.Base
            offsets = tags.get(names.StripOffsets) or tags.get(names.TileOffsets, ())
            lengths = tags.get(names.StripByteCounts) or tags.get(names.TileByteCounts, ())
            return start + max(map(sum, zip(offsets, lengths, strict=False)), default=4)
    return start + 6  # a GIF states no length


def _jpeg_end(data: bytes, start: int) -> int:
    # The segments before the pixels are stepped over, since a thumbnail in one has an end marker of its own.
    place = max((end for _, _, end in jpeg.segments(data, start)), default=start + 2)
    marker = _JPEG_END.search(data, place)
    return marker.start() if marker else len(data)

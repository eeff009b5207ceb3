"""Opening whatever a user calls a picture."""

import base64
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BytesIO, TextIOBase
from pathlib import Path
from typing import IO, Any, Protocol
from urllib.parse import unquote_to_bytes

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from howold.errors import PictureError
from howold.media import pixels, tiff
from howold.media.colour import conversion_for
from howold.media.extra_content import extra_content_of_file, extra_content_of_image
from howold.media.formats import CAMERA_RAW, CameraRawError, check_size, read_header, unsupported
from howold.media.members import Member
from howold.media.picture import WHOLE_DECODE_PIXELS, Picture


class Tensor(Protocol):
    """An array of NumPy, PyTorch or any library that NumPy can read from."""

    @property
    def ndim(self) -> int: ...

    def __array__(self) -> NDArray[Any]: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Tensor | Picture | Member


def open_picture(source: Source) -> Picture:
    """Decodes any source to upright sRGB. Raises PictureError, naming the cause, if it holds no readable picture."""
    if isinstance(source, Picture):
        return source
    if is_array(source):
        return Picture.of(pixels.from_array(_as_numpy(source)))
    if isinstance(source, Image.Image):
        with _decoding():
            return _adopt(source)
    if isinstance(source, str | os.PathLike) and not is_data_url(source):
        with _decoding(), Path(source).open("rb") as file:
            if cause := unsupported(os.fspath(source)):
                raise PictureError(cause)
            return _read(file if file.seekable() else BytesIO(file.read()))
    content = _content(source)
    with _decoding():
        return _read(BytesIO(content))


def detached(source: Source) -> Source:
    """Returns the same picture, safe to open later though the caller closes or refills what it handed over."""
    if isinstance(source, Picture | Member | str | os.PathLike):
        return source
    if is_array(source):
        return _as_numpy(source).copy()
    if isinstance(source, Image.Image):
        with _decoding():
            return _adopt(source, copy=True)
    return _content(source)


def is_array(source: object) -> bool:
    """NumPy's own strings and bytes look like arrays, but are a path and a file's content."""
    return hasattr(source, "__array__") and hasattr(source, "ndim") and not isinstance(source, str | bytes)


def is_data_url(source: object) -> bool:
    return isinstance(source, str) and re.match(r"(?i)data:([\w.+-]+/[\w.+-]+)?(;[^,;]+)*,", source) is not None


def _as_numpy(array: Any) -> NDArray[Any]:
    if hasattr(array, "detach"):  # a PyTorch tensor may be on a GPU, track gradients, or be bfloat16, which NumPy lacks
        array = array.detach().cpu()
        return (array.float() if array.is_floating_point() else array).numpy()
    return np.asarray(array)


def _decode_data_url(url: str) -> bytes:
    header, _, body = url.partition(",")
    try:
        data = unquote_to_bytes(body)
        return base64.urlsafe_b64decode(data + b"==") if header.lower().endswith(";base64") else data
    except ValueError as error:
        raise PictureError(f"the data URL is damaged or cut off ({error})") from error


def _content(source: Any) -> bytes:
    if isinstance(source, Member):
        return source.read()
    if isinstance(source, str):
        return _decode_data_url(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, TextIOBase):
        raise TypeError("the file is open as text; open it with mode 'rb'")
    if not hasattr(source, "read"):
        raise TypeError(f"a picture is a path, bytes, a binary file, a PIL image or an array, not {type(source)}")
    with suppress(Exception):  # pipes and the like are read from where they are
        source.seek(0)
    try:
        return source.read()
    except (OSError, ValueError) as error:
        raise PictureError(f"the file cannot be read: {error}") from error


def _read(stream: IO[bytes]) -> Picture:
    image = read_header(stream)  # first, so that a huge file of another kind is never read
    data = _content(stream)
    to_srgb = conversion_for(image, data)
    if image.format == "HEIF" and image.info["bit_depth"] > 8 and image.mode in ("RGB", "RGBA"):
        picture = Picture.of(_decode_deep_heic(data), to_srgb).in_srgb()  # or each crop would round HDR's steps again
    elif image.format != "JPEG" or image.width * image.height <= WHOLE_DECODE_PIXELS:
        picture = Picture.of(image, to_srgb)
    else:
        size = image.size if pixels.orientation(image) < 5 else (image.height, image.width)
        picture = Picture(size, partial(_decode_jpeg, data), to_srgb)
    picture.unread = extra_content_of_file(data, image, picture)
    return picture


def _adopt(image: Image.Image, *, copy: bool = False) -> Picture:
    check_size(*image.size)
    data, header = _file_behind(image)  # first, because loading an image lets go of its file
    if not header and hasattr(image, "tag_v2") and tiff.is_raw(image.tag_v2):
        raise CameraRawError(CAMERA_RAW)
    picture = Picture.of(image, conversion_for(image, data), copy=copy)
    picture.unread = extra_content_of_file(data, header, picture) if header else extra_content_of_image(image)
    return picture


def _file_behind(image: Image.Image) -> tuple[bytes, Image.Image | None]:
    """The content and header of the file whose main picture this is, if they can still be had."""
    for origin in filter(None, (getattr(image, name, None) for name in ("fp", "filename"))):
        try:
            if isinstance(origin, str):
                data = Path(origin).read_bytes() if Path(origin).is_file() else b""
            else:
                place, data = origin.tell(), _content(origin)
                origin.seek(place)
            header = read_header(BytesIO(data))
        except CameraRawError:
            raise
        except Exception:  # the file is closed, gone, or of a format that only the caller can open
            continue
        if header.tell() == image.tell():
            return data, header
    return b"", None


def _decode_deep_heic(data: bytes) -> Image.Image:
    """At full depth, since libheif's own way to 8 bits rounds the chroma down, which tints HDR skin green."""
    from pillow_heif import open_heif

    deep = np.asarray(open_heif(data, convert_hdr_to_8bit=False))
    return Image.fromarray(((deep.clip(max=65535 - 128) + 128) // 257).astype(np.uint8))


def _decode_jpeg(data: bytes, reduction: int) -> Image.Image:
    with _decoding():
        image = read_header(BytesIO(data))
        image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
        return pixels.upright_rgb(image)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except PictureError:
        raise
    except Image.DecompressionBombError as error:
        raise PictureError(f"too many pixels for this format (PIL.Image.MAX_IMAGE_PIXELS): {error}") from error
    except MemoryError as error:
        raise PictureError("there is not enough memory to decode the picture") from error
    except Exception as error:  # on damaged files, decoders raise nearly every built-in exception
        cause = error.strerror if isinstance(error, OSError) else None
        raise PictureError(cause or f"the picture is damaged or cut off ({error})") from error

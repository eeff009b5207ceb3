"""Recognising a picture or video by its content, and checking a picture's size before any pixel is decoded."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO

from PIL import Image, ImageFile

from howold.errors import PictureError
from howold.media import heif, jpeg, tiff

MAX_PIXELS = 300_000_000  # phones make 200 million
START_BYTES = 512  # enough to tell a file's format

# Only these decoders ever see a user's file. Each is imported when first needed.
_PILLOW_PLUGINS = {
    "PNG": "PIL.PngImagePlugin",
    "WEBP": "PIL.WebPImagePlugin",
    "AVIF": "PIL.AvifImagePlugin",
    "TIFF": "PIL.TiffImagePlugin",
    "GIF": "PIL.GifImagePlugin",
    "BMP": "PIL.BmpImagePlugin",
}
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".tif", ".tiff", ".gif", ".bmp"),
    *(".heic", ".heif", ".hif"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".m4v", ".3gp", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".flv"),
    ".ogv",
)
# These may well show faces, so a folder's walk reports them instead of passing over them.
_RAW_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf", ".rw2", ".rwl", ".pef"),
    *(".srw", ".3fr", ".fff", ".iiq", ".erf", ".mef", ".mrw", ".kdc", ".x3f", ".gpr"),
)
# Canon (three kinds), Olympus, Panasonic, Fujifilm, Minolta, Sigma and Phase One. The others look like any TIFF.
_RAW_START = (
    rb"(?s)II\*\0.{4}CR\x02|.{4}ftypcrx |II.{4}HEAPCCDR|IIR[OS]\x08|MMOR\0|IIU\0"
    rb"|FUJIFILMCCD-RAW|\0MRM|FOVb|.{8}IIII.waR"
)
# MP4 and QuickTime, Matroska and WebM, AVI, and MPEG-TS, whose suffix is TypeScript's too.
_VIDEO_START = rb"(?s).{4}ftyp(iso|mp4|avc|qt|3g|M4V)|\x1aE\xdf\xa3|RIFF.{4}AVI |(G[@\x00-\x1f].{186}){2}G"
_UNSUPPORTED_KINDS = {
    **{".jxl": "JPEG XL", ".jxr": "JPEG XR", ".psd": "Photoshop", ".tga": "Targa", ".ico": "Icon", ".exr": "OpenEXR"},
    **dict.fromkeys((".jp2", ".j2k", ".jpx"), "JPEG 2000"),
    **dict.fromkeys((".ppm", ".pgm", ".pnm"), "Netpbm"),
}
CAMERA_RAW = "camera raw files are not supported; export the photo as a JPEG"
_FORMATS = ("JPEG", *_PILLOW_PLUGINS, "HEIC")
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir", ".AppleDouble", ".thumbnails", ".git"}
# The first bytes and the suffixes of each kind. The last two are not read, but may hold pictures and so are reported.
_ARCHIVES = {
    "tar": (
        rb"(?s).{257}ustar|\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ",
        (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz"),
    ),
    "zip": (rb"PK\x03\x04|PK\x05\x06", (".zip",)),
    "parquet": (rb"PAR[1E][\0-\x1f]", (".parquet", ".pq")),
    "7z and RAR": (rb"7z\xbc\xaf|Rar!\x1a", (".7z", ".rar")),
    "Zstandard": (rb"\(\xb5/\xfd", (".tar.zst", ".tzst")),
}
ARCHIVE_SUFFIXES = tuple(suffix for _, suffixes in _ARCHIVES.values() for suffix in suffixes)

OnSkip = Callable[[str, str], object]
"""Is called with a path that was left out, and the reason."""


class UnknownFormatError(PictureError):
    """The file does not start as any supported kind of picture."""


class CameraRawError(PictureError):
    """Pillow would open the thumbnail of such a file, and give no sign that it is one."""


def unsupported(name: str) -> str | None:
    """Returns why a file of that name cannot be read, if its suffix tells."""
    if name.lower().endswith(_RAW_SUFFIXES):
        return CAMERA_RAW
    kind = _UNSUPPORTED_KINDS.get(name[name.rfind(".") :].lower())
    return kind and f"{kind} files are not supported; save the picture as a JPEG or PNG"


def ignore_skip(path: str, reason: str) -> None:
    """The `OnSkip` that does nothing."""


def is_litter(name: str) -> bool:
    """Returns whether an operating system or a tool left this file or folder behind."""
    return name in _LITTER or name.startswith("._")


def archive_kind(start: bytes, name: str = "") -> str | None:
    """Returns "tar", "zip", "parquet" or another kind, by a file's first `START_BYTES` or else by its name."""
    kind = next((kind for kind, (mark, _) in _ARCHIVES.items() if re.match(mark, start)), None)
    # A file can be a picture and a tar at once. It is judged as what a viewer would show.
    if kind and not (is_picture(start) or re.match(_VIDEO_START, start)):
        return kind
    return next((kind for kind, (_, suffixes) in _ARCHIVES.items() if name.lower().endswith(suffixes)), None)


def starts_as_picture(path: str) -> bool:
    """Recognises a picture by its content, since uploads and downloads often lose their suffix."""
    return is_picture(start_of(path))


def is_video(path: str) -> bool:
    """Returns whether the file is a video. One that is named as a picture is not opened to see."""
    return not path.lower().endswith(SUFFIXES) and starts_as_video(start_of(path), path)


def starts_as_video(start: bytes, name: str = "") -> bool:
    """Recognises a video by its first `START_BYTES` or, if they say nothing, by its name."""
    return bool(re.match(_VIDEO_START, start) or name.lower().endswith(VIDEO_SUFFIXES)) and not is_picture(start)


def is_picture(start: bytes) -> bool:
    if re.match(_RAW_START, prefix := start[:16]):
        return True
    return any(_opener(name, prefix) for name in _FORMATS if name != "BMP")  # any text may start with "BM"


def start_of(path: str) -> bytes:
    with suppress(OSError, ValueError):
        if Path(path).is_file():  # what is read from a pipe is gone
            with Path(path).open("rb") as file:
                return file.read(START_BYTES)
    return b""


def read_header(stream: IO[bytes]) -> ImageFile.ImageFile:
    stream.seek(0)
    prefix = stream.read(16)
    if re.match(_RAW_START, prefix) or (prefix.startswith((b"II", b"MM")) and _is_raw_tiff(stream)):
        raise CameraRawError(CAMERA_RAW)
    image = open_header(stream)
    check_size(*image.size)
    return image


def _is_raw_tiff(stream: IO[bytes]) -> bool:
    return any(tiff.is_raw(directory) for _, directory in tiff.directories(stream))


def open_header(stream: IO[bytes]) -> ImageFile.ImageFile:
    """Like `Image.open`, which refuses a 200-megapixel photo unless its guard is lifted for the whole program."""
    stream.seek(0)
    prefix = stream.read(16)
    if not prefix:
        raise PictureError("the file is empty")
    problem: PictureError = UnknownFormatError(f"not a picture in a supported format ({', '.join(_FORMATS)})")
    for name in _FORMATS:
        if opener := _opener(name, prefix):
            stream.seek(0)
            try:
                return opener(stream, "")
            except (SyntaxError, IndexError, TypeError, struct.error) as error:  # how Pillow's plug-ins say "not mine"
                problem = PictureError(f"the file starts as a picture but is damaged or cut off ({error})")
    raise problem


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PictureError(f"{width}x{height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")
    if width * height == 0:
        raise PictureError(f"the picture has no pixels ({width}x{height})")


def _opener(name: str, prefix: bytes) -> Callable[[IO[bytes], str], ImageFile.ImageFile] | None:
    if name == "HEIC":
        heif_brand = prefix[4:8] == b"ftyp" and prefix[8:12].startswith((b"hei", b"hev", b"mif1", b"msf1"))
        return _open_heic if heif_brand else None
    if name == "JPEG":  # only it is let past Pillow's limit, since others may take memory before their size is checked
        return jpeg.open_jpeg if prefix.startswith(b"\xff\xd8\xff") else None
    import_module(_PILLOW_PLUGINS[name])
    opener, accepts = Image.OPEN[name]
    return opener if accepts and accepts(prefix) is True else None


def _open_heic(stream: IO[bytes], name: str) -> ImageFile.ImageFile:
    from pillow_heif import HeifImageFile

    # libheif paints the missing tiles of a cut-off file green and says nothing, so see that the pixels' box is whole.
    data = stream.read()
    if (missing := heif.end(data) - len(data)) > 0:
        raise PictureError(f"the picture is cut off ({missing} bytes are missing)")
    stream.seek(0)
    return HeifImageFile(stream, name)

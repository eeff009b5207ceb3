"""However a photo arrives, it reads the same; what is no photo is refused by name."""

import inspect
import io
import struct
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import HOPPER
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import howold
from howold.media import open_picture
from howold.media.folders import Unreadable, expand


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def tagged(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def as_stored(upright, orientation):
    """The pixels that a camera would store with this tag."""
    undo = {6: 8, 8: 6}.get(orientation, orientation)
    return ImageOps.exif_transpose(Image.open(io.BytesIO(saved(upright, "PNG", exif=tagged(undo), compress_level=0))))


class Pipe(io.BytesIO):
    def seekable(self):
        return False

    def seek(self, *place):
        raise io.UnsupportedOperation


SAME_PIXELS = {
    "text path": lambda image: str(HOPPER),
    "bytes": lambda image: HOPPER.read_bytes(),
    "file": lambda image: io.BytesIO(HOPPER.read_bytes()),
    "pipe": lambda image: Pipe(HOPPER.read_bytes()),
    "unloaded image": lambda image: Image.open(HOPPER),
    "array": np.asarray,
    "reversed BGR view": lambda image: np.asarray(image)[..., ::-1].copy()[..., ::-1],
    "floats to 1": lambda image: np.asarray(image, np.float32) / 255,
    "floats to 255": lambda image: np.asarray(image, np.float64),
    "int64": lambda image: np.asarray(image, np.int64),
    "uint16": lambda image: np.asarray(image, np.uint16) * 257,
    "padded array": lambda image: np.dstack([image, np.zeros((image.height, image.width), np.uint8)]),
    "floats with alpha 1": lambda image: np.dstack([image, np.ones((image.height, image.width))]),
    "bare reader": lambda image: SimpleNamespace(read=HOPPER.read_bytes),
    "RGBA array": lambda image: np.asarray(image.convert("RGBA")),
    **{kind: lambda image, kind=kind: saved(image, kind) for kind in ("PNG", "TIFF", "BMP")},
}


@pytest.mark.parametrize("convert", SAME_PIXELS.values(), ids=SAME_PIXELS)
def test_the_same_pixels_give_the_same_face(convert, hopper, hopper_face):
    assert howold.estimate(convert(hopper)) == [hopper_face]


LOSSY_COPIES = {
    **{kind: lambda image, kind=kind: saved(image, kind) for kind in ("WEBP", "AVIF", "GIF")},
    "palette": lambda image: saved(image.quantize(), "PNG"),
    "grey": lambda image: saved(image.convert("L"), "JPEG"),
    "grey with alpha": lambda image: saved(image.convert("LA"), "PNG"),
    "CMYK JPEG": lambda image: saved(image.convert("CMYK"), "JPEG"),
    "CMYK, damaged profile": lambda image: saved(image.convert("CMYK"), "TIFF", icc_profile=b"nonsense"),
    "Lab": lambda image: saved(image.convert("LAB"), "TIFF"),
    "MPO": lambda image: saved(image, "MPO", save_all=True, append_images=[image.rotate(180)]),
    "damaged EXIF": lambda image: saved(image, "JPEG", exif=b"Exif\0\0nonsense"),
}


@pytest.mark.parametrize("convert", LOSSY_COPIES.values(), ids=LOSSY_COPIES)
def test_other_formats_read_about_the_same(convert, hopper, hopper_face):
    result = howold.estimate(convert(hopper))
    assert [face.age for face in result] == pytest.approx([hopper_face.age], abs=5)
    assert not result.first_frame_only


@pytest.mark.parametrize(("kind", "factor"), [("PNG", 257), ("TIFF", 257), ("TIFF", 16)])
def test_deep_grey_is_scaled_not_clipped(kind, factor, hopper):
    grey = hopper.convert("L")
    assert howold.estimate(saved(Image.fromarray(np.asarray(grey, np.uint16) * factor), kind)) == howold.estimate(grey)


def test_deep_grey_survives_a_stuck_pixel_and_a_negative(hopper):
    grey = np.asarray(hopper.convert("L"), np.uint16)
    stuck = grey * 16
    stuck[0, 0] = 65535
    assert np.array_equal(np.asarray(open_picture(stuck).whole())[1:, :, 0], grey[1:])
    tiff = saved(Image.fromarray((255 - grey) * 257), "TIFF")
    photometric = struct.pack("<HHI", 262, 3, 1)
    negative = tiff.replace(photometric + b"\1", photometric + b"\0", 1)
    assert np.array_equal(np.asarray(open_picture(negative).whole())[..., 0], grey)


def test_transparent_pixels_are_white():
    clear = Image.new("RGBA", (4, 4), (255, 0, 0, 0))
    assert open_picture(clear).whole().getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_gives_the_upright_face(kind, orientation, hopper, hopper_face):
    file = saved(as_stored(hopper, orientation), kind, exif=tagged(orientation), speed=10)
    for source in (file, Image.open(io.BytesIO(file))):
        (face,) = howold.estimate(source)
        assert tuple(face.box) == pytest.approx(tuple(hopper_face.box), abs=4)


@pytest.mark.parametrize("orientation", [1, 3, 5, 6])
def test_a_large_jpeg_reads_as_its_pixels_do(orientation, hopper):
    scene = Image.new("RGB", (4001, 3003), "grey")
    scene.paste(hopper, (2900, 500))
    scene.paste(hopper.resize((1536, 1800)), (200, 900))
    file = saved(as_stored(scene, orientation), "JPEG", exif=tagged(orientation), quality=95)
    from_file, from_pixels = howold.estimate(file), howold.estimate(scene)
    assert len(from_file) == 2
    for one, other in zip(from_file, from_pixels, strict=True):
        assert tuple(one.box) == pytest.approx(tuple(other.box), abs=0.03 * other.box.height)
        assert one.age == pytest.approx(other.age, abs=1.5)


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_sideways_photo_with_no_tag_gives_the_same_age(quarters, hopper, hopper_face):
    (face,) = howold.estimate(hopper.rotate(90 * quarters, expand=True))
    assert face.age == pytest.approx(hopper_face.age, abs=0.1)


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG", "TIFF"])
def test_further_frames_are_reported(kind, hopper):
    result = howold.estimate(saved(Image.new("RGB", hopper.size), kind, save_all=True, append_images=[hopper]))
    assert result == [] and result.first_frame_only


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not a picture"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a picture"),
        (HOPPER.read_bytes()[:30000], "cut off"),
        (HOPPER.read_bytes()[:30], "cut off"),
        (png_claiming(20000, 20000), "20000x20000 pixels is over the limit of 300 megapixels"),
        ("missing.jpg", "No such file"),
        (HOPPER.parent, "is a folder"),
        (np.zeros((3, 64, 3), np.uint8), "first or last"),
        (np.zeros((5, 64, 64), np.uint8), r"shape \(5, 64, 64\)"),
        (np.zeros((0, 64, 3), np.uint8), "no pixels"),
        (np.zeros((8, 8, 3), bool), "type bool"),
        (np.full((8, 8, 3), np.nan), "ambiguous"),
        (np.linspace(-1, 1, 192).reshape(8, 8, 3), "from -1 to 1 are ambiguous"),
        (np.linspace(-2.1, 2.6, 192).reshape(8, 8, 3), "ambiguous"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name(source, cause):
    with pytest.raises(howold.PictureError, match=cause):
        howold.Estimator().estimate(source)


def with_subfile(thumbnail, tags, subfile_tags):
    """A TIFF as cameras write them, with a directory that is no page."""
    data = saved(thumbnail, "TIFF", tiffinfo={**tags, 330: 0xABCDEF01})
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in subfile_tags.items())
    subfile = struct.pack("<H", len(subfile_tags)) + entries + bytes(4)
    return data.replace(struct.pack("<I", 0xABCDEF01), struct.pack("<I", len(data))) + subfile


RAW_FILES = {
    "DNG": lambda image: saved(image, "TIFF", tiffinfo={50706: b"\1\4\0\0"}),
    "NEF": lambda image: with_subfile(image, {254: 1}, {259: 34713}),
    "ARW": lambda image: with_subfile(image, {}, {262: 32803}),
    "CR2": lambda image: b"II*\0\x10\0\0\0CR\2\0" + bytes(99),
    "CR3": lambda image: b"\0\0\0\x18ftypcrx " + bytes(99),
    "RAF": lambda image: b"FUJIFILMCCD-RAW " + saved(image, "JPEG"),
}


@pytest.mark.parametrize("make", RAW_FILES.values(), ids=RAW_FILES)
def test_camera_raw_is_not_judged_from_its_thumbnail(make, hopper, tmp_path):
    data = make(hopper.reduce(4))
    for name in ("renamed.tif", "upload"):
        (tmp_path / name).write_bytes(data)
    sources = [data, *expand(tmp_path)]
    assert len(sources) == 3
    if len(data) > 1000 and data.startswith(b"II"):
        sources.append(Image.open(io.BytesIO(data)))
    for source in sources:
        with pytest.raises(howold.PictureError, match="camera raw"):
            open_picture(source)


def test_camera_raw_is_known_by_name_too(hopper, tmp_path):
    hopper.save(path := tmp_path / "a.NEF", "TIFF")
    with pytest.raises(howold.PictureError, match="camera raw") as refusal:
        open_picture(path)
    assert list(expand(tmp_path)) == [Unreadable(str(path), str(refusal.value))]


def test_a_tiffs_subfile_is_a_further_page(hopper):
    assert open_picture(with_subfile(hopper, {}, {256: 8})).unread == "further pages"


def test_folders_nest_deeper_than_calls(tmp_path):
    (deep := tmp_path.joinpath(*"a" * 60)).mkdir(parents=True)
    (deep / "b.jpg").touch()
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 50)
    try:
        found = list(expand(tmp_path))
    finally:
        sys.setrecursionlimit(limit)
    assert found == [str(deep / "b.jpg")]


def test_other_types_are_refused():
    with pytest.raises(TypeError, match="a picture is a path"):
        howold.estimate(42)
    with HOPPER.open() as text, pytest.raises(TypeError, match="'rb'"):
        howold.estimate(text)


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_is_read_without_lifting_pillows_guard(hopper):
    guard = Image.MAX_IMAGE_PIXELS
    scene = Image.new("L", (16320, 12240), "grey")
    scene.paste(hopper.resize((4096, 4800)), (6000, 3000))
    file = saved(scene, "JPEG")
    assert len(howold.estimate(file)) == 1
    assert guard == Image.MAX_IMAGE_PIXELS
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(file))


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (40000, 2), (127, 3)])
def test_odd_shapes_have_no_face(size):
    assert howold.estimate(Image.new("RGB", size)) == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP", "AVIF"])
@given(st.lists(st.tuples(st.integers(0, 299), st.integers(0, 255)), max_size=4), st.integers(1, 4000))
def test_damage_gives_pixels_or_a_picture_error(kind, changes, length):
    file = bytearray(saved(Image.effect_mandelbrot((32, 32), (-2, -1, 1, 1), 50).convert("RGB"), kind))
    for place, value in changes:
        file[place % len(file)] = value
    try:
        assert open_picture(file[:length]).reduced(8)[0].mode == "RGB"
    except howold.PictureError as error:
        assert str(error)

"""A photo reads the same in whatever colour space it is stored."""

import io
import struct

import av
import numpy as np
import pillow_heif
import pytest
from conftest import HOPPER
from PIL import ExifTags, Image, ImageCms, PngImagePlugin
from test_pictures import saved

import howold
from howold.media import detached, open_picture
from howold.media.colour import from_profile
from howold.media.video import open_video

PHOTO = Image.open(HOPPER).convert("RGB").crop((86, 40, 446, 400)).resize((128, 128))
SRGB = np.asarray(PHOTO) / 255
LIGHT = np.where(SRGB < 0.04045, SRGB / 12.92, ((SRGB + 0.055) / 1.055) ** 2.4)
# The published matrices from linear sRGB.
IN_2020 = LIGHT @ np.transpose([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
IN_P3 = LIGHT @ np.transpose([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
P3 = np.where(IN_P3 < 0.0031308, 12.92 * IN_P3, 1.055 * IN_P3 ** (1 / 2.4) - 0.055)
ADOBE = (LIGHT @ np.transpose([[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]])) ** (1 / 2.2)


def pq(nits):
    root = (nits / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * root) / (1 + 18.6875 * root)) ** 78.84375


def hlg(nits):
    scene = nits / 1000 * np.maximum(nits / 1000 @ [0.2627, 0.678, 0.0593], 1e-9)[..., None] ** (-1 / 6)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def xyz(*values):
    return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 2**16) for value in values))


def gamma(value):
    return b"curv" + struct.pack(">IIHH", 0, 1, round(value * 256), 0)


def icc(space, **tags):
    white = xyz(0.9642, 1, 0.8249)
    tags["wtpt"], index, body = white, b"", b""
    for name, tag in tags.items():
        index += struct.pack(">4sII", name.encode(), 132 + 12 * len(tags) + len(body), len(tag))
        body += tag
    size = struct.pack(">I", 132 + len(index + body))
    header = size + bytes(4) + b"\2\x10\0\0mntr" + space + b"XYZ " + bytes(12) + b"acsp" + bytes(28) + white[8:]
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + index + body


ADOBE_TAGS = {
    "rXYZ": xyz(0.60974, 0.31111, 0.01947),
    "gXYZ": xyz(0.20528, 0.62567, 0.06087),
    "bXYZ": xyz(0.14919, 0.06322, 0.74457),
    **dict.fromkeys(("rTRC", "gTRC", "bTRC"), gamma(2.2)),
}
ADOBE_RGB, PQ_PROFILE = icc(b"RGB ", **ADOBE_TAGS), icc(b"RGB ", **ADOBE_TAGS, cicp=b"cicp\0\0\0\0\x09\x10\0\1")


def image(signal):
    return Image.fromarray((signal * 255).round().astype(np.uint8))


def deep(signal):
    return (signal * 65535).round().astype(np.uint16)


def heic(signal, primaries, transfer, chroma=444):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
    heif = pillow_heif.from_bytes("RGB;16", signal.shape[1::-1], deep(signal).tobytes())
    heif.save(
        file := io.BytesIO(),
        quality=90,
        chroma=chroma,
        matrix_coefficients=9,
        enc_params={"preset": "ultrafast"},
        **codes,
    )
    return file.getvalue()


def avif(signal, primaries, transfer):
    data = saved(image(signal), "AVIF", quality=100, speed=10, subsampling="4:4:4")
    place = data.index(b"nclx") + 4
    return data[:place] + struct.pack(">HH", primaries, transfer) + data[place + 4 :]


def png(signal, primaries, transfer):
    (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([primaries, transfer, 0, 1]))
    return saved(image(signal), "PNG", pnginfo=chunks)


def film(signal, primaries=2, transfer=2, profile=None):
    matrix = 9 if primaries == 9 else 1
    frame = av.VideoFrame.from_ndarray(deep(signal), "rgb48le")
    frame = frame.reformat(format="yuv444p10le", dst_colorspace=matrix, dst_color_range=1)
    with av.open(file := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream("libx264", 5, {"crf": "8", "preset": "ultrafast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, frame.format.name
        codec.color_primaries, codec.color_trc, codec.colorspace = primaries, transfer, matrix
        for frame.pts in range(3):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return with_profile(file.getvalue(), profile) if profile else file.getvalue()


def with_profile(mp4, profile):
    data, box = bytearray(mp4), struct.pack(">I", 12 + len(profile)) + b"colrprof" + profile
    index = data.rindex(b"moov")
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        place = data.index(parent, index) - 4
        struct.pack_into(">I", data, place, int.from_bytes(data[place : place + 4]) + len(box))
    place = data.index(b"avcC", index) - 4
    return bytes(data[:place] + box + data[place:])


def from_a_camera(signal):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    return saved(image(signal), "JPEG", quality=100, subsampling=0, exif=exif)


def error(rgb, right=SRGB):
    """In levels of 255, where there is colour and no highlight."""
    return np.abs(np.asarray(rgb) - 255 * right)[right.max(axis=2) < 0.85].mean()


SPACES = {"PQ": (pq(203 * IN_2020), 9, 16), "HLG": (hlg(203 * IN_2020), 9, 18), "P3": (P3, 12, 13)}


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
@pytest.mark.parametrize("store", [heic, avif, png])
def test_coded_colour_spaces_are_converted(store, space):
    assert error(open_picture(store(*space)).whole()) < 0.7 * min(error(image(space[0])), 3.5)


@pytest.mark.parametrize("space", [*SPACES.values(), (ADOBE, 2, 2, ADOBE_RGB)], ids=[*SPACES, "Adobe RGB"])
def test_videos_are_converted(space):
    with open_video(film(*space)) as video:
        assert max(error(frame.image()) for frame in video) < 0.7 * min(error(image(space[0])), 3.5)


PROFILED = {
    **{
        kind: lambda kind=kind: saved(image(ADOBE), kind, icc_profile=ADOBE_RGB, quality=100, subsampling=0)
        for kind in ("JPEG", "PNG")
    },
    "EXIF alone": lambda: from_a_camera(ADOBE),
    "PQ in the profile": lambda: saved(image(SPACES["PQ"][0]), "PNG", icc_profile=PQ_PROFILE),
}


@pytest.mark.parametrize("make", PROFILED.values(), ids=PROFILED)
def test_profiles_are_applied_once_to_every_view(make):
    for source in (make(), Image.open(io.BytesIO(make()))):
        picture = open_picture(detached(source))
        views = picture.whole(), picture.warp(1, 0, 128), picture.turned(2).whole().rotate(180)
        assert max(error(open_picture(view).whole()) for view in views) < 1.5 < error(image(ADOBE))


def test_a_deep_heic_is_not_tinted():
    tint = (np.asarray(open_picture(heic(*SPACES["PQ"], chroma=420)).whole()) - 255 * SRGB).mean(axis=(0, 1))
    assert np.ptp(tint) < 1


def test_a_grey_profile_is_applied():
    linear = saved(Image.new("L", (8, 8), 55), "PNG", icc_profile=icc(b"GRAY", kTRC=gamma(1)))
    assert open_picture(linear).whole().getpixel((0, 0)) == pytest.approx((128,) * 3, abs=1)


def test_srgb_and_damaged_profiles_are_skipped():
    assert from_profile(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()) is None
    assert open_picture(saved(PHOTO, "PNG", icc_profile=ADOBE_RGB[:150])).whole().tobytes() == PHOTO.tobytes()


def test_highlights_are_compressed_not_clipped():
    nits = np.array([150, 203, 300, 1000])[None, :, None].repeat(3, axis=2)
    levels = np.asarray(open_picture(png(pq(nits), 9, 16)).whole())[0, :, 0]
    assert (np.diff(levels.astype(int)) > 1).all() and levels[1] > 230


def test_a_pq_photo_gives_the_age_of_its_srgb_copy(data):
    (hdr,), (sdr,) = (howold.estimate(data.parent / "faults/pictures" / name) for name in ("pq.heic", "pq_as_srgb.jpg"))
    assert hdr.age == pytest.approx(sdr.age, abs=1)

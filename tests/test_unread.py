"""Whatever a file holds besides the picture that was read is named; what phones add to every photo is not."""

import io
import struct

import av
import numpy as np
import pillow_heif
import pytest
from conftest import COLLINS, HOPPER
from PIL import Image, ImageDraw, ImageFilter, ImageOps, TiffImagePlugin
from test_pictures import Pipe, saved, tagged

from howold.media import detached, open_picture
from howold.media.video import open_video

MAIN = Image.open(HOPPER).convert("RGB")
OTHER = Image.open(COLLINS).convert("RGB").resize((256, 300))
PREVIEW, LARGE = MAIN.reduce(2), MAIN.resize((1792, 2100))
JPEG = saved(MAIN, "JPEG")
GAIN_MAP = PREVIEW.convert("L").point(lambda level: max(2 * level - 255, 0))
ULTRA_HDR = b'<x:xmpmeta><rdf:Description hdrgm:Version="1.0"/></x:xmpmeta>'
MOTION = b'<x:xmpmeta><rdf:Description GCamera:MotionPhoto="1"/></x:xmpmeta>'
FRAMES, PAGES, CLIP, SECOND = "further frames", "further pages", "a motion photo's clip", "a second picture"


def clip(*streams, kind="mp4", cover=None):
    with av.open(file := io.BytesIO(), "w", format=kind) as container:
        for image in streams:
            container.add_stream("mpeg4", 25, width=image.width, height=image.height, bit_rate=4_000_000)
        if cover:
            art = container.add_stream("mjpeg", width=cover.width, height=cover.height, pix_fmt="yuvj420p")
            art.disposition = av.stream.Disposition.attached_pic
            container.mux(art.encode(av.VideoFrame.from_image(cover)))
        for stream, image in zip(container.streams, streams, strict=False):
            for _ in range(3):
                container.mux(stream.encode(av.VideoFrame.from_image(image)))
            container.mux(stream.encode())
    return file.getvalue()


def several(kind, *images, **options):
    return saved(images[0], kind, save_all=True, append_images=images[1:], **options)


def heic(*images, **options):
    heif = pillow_heif.HeifFile()
    for image in images:
        heif.add_from_pillow(image.resize((128, 150)))
    heif.save(file := io.BytesIO(), enc_params={"preset": "ultrafast"}, **options)
    return file.getvalue()


def avif_of_two():
    """A picture and its transparency, without the reference that makes one a part of the other."""
    return saved(Image.merge("RGBA", [*OTHER.split(), GAIN_MAP]), "AVIF", speed=10).replace(b"auxl", b"none")


def tiff_with_reduced(image):
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as tiff:
        for page, subfile_type in ((MAIN, 0), (image, 1)):
            page.copy().save(tiff, "TIFF", tiffinfo={254: subfile_type}, compression="jpeg")
            tiff.newFrame()
        return file.getvalue()


def box(kind, body):
    return struct.pack(">I4s", len(body) + 8, kind) + body


def samsung(name, content):
    return b"\0\0\x30\x0a" + struct.pack("<I", len(name)) + name + content + b"SEFH" + bytes(24) + b"SEFT"


def depth_map():
    depth = Image.linear_gradient("L").resize(PREVIEW.size)
    ImageDraw.Draw(depth).ellipse((70, 40, 190, 200), 255)
    return depth.filter(ImageFilter.GaussianBlur(1))


def with_small_face(image):
    (image := image.copy()).paste(OTHER.resize((24, 28)), (10, 10))
    return image


FILES = {
    **{f"still {kind}": (lambda kind=kind: saved(PREVIEW, kind), None) for kind in ("PNG", "GIF", "TIFF", "BMP")},
    **{
        f"animated {kind}": (lambda kind=kind: several(kind, PREVIEW, OTHER, speed=10), FRAMES)
        for kind in ("GIF", "PNG", "WEBP", "AVIF")
    },
    **{
        f"JPEG after {kind}": (lambda kind=kind: saved(MAIN, kind, speed=10) + saved(OTHER, "JPEG"), SECOND)
        for kind in ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP")
    },
    **{
        f"{kind} after JPEG": (lambda kind=kind: JPEG + bytes(9) + saved(OTHER, kind, speed=10), SECOND)
        for kind in ("PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP")
    },
    **{
        f"{kind} after JPEG": (lambda kind=kind: JPEG + clip(OTHER, kind=kind), CLIP)
        for kind in ("mp4", "mov", "matroska", "avi", "mpegts", "mpeg", "asf")
    },
    "pages": (lambda: several("TIFF", MAIN, OTHER), PAGES),
    "reduced page": (lambda: tiff_with_reduced(PREVIEW), None),
    "false reduced page": (lambda: tiff_with_reduced(OTHER), PAGES),
    "HEIC with a thumbnail": (lambda: heic(MAIN, thumbnails=[64]), None),
    "HEIC of two": (lambda: heic(MAIN, OTHER), SECOND),
    "HEIC with a sequence": (lambda: heic(MAIN) + box(b"moov", b""), FRAMES),
    "transparent AVIF": (lambda: avif_of_two().replace(b"none", b"auxl"), None),
    "AVIF of two": (avif_of_two, SECOND),
    "Google's motion JPEG": (lambda: saved(MAIN, "JPEG", xmp=MOTION) + clip(OTHER), CLIP),
    "large motion JPEG": (lambda: saved(LARGE, "JPEG", progressive=True) + clip(OTHER), CLIP),
    "motion JPEG with a gain map": (lambda: several("MPO", MAIN, GAIN_MAP, xmp=ULTRA_HDR) + clip(OTHER), CLIP),
    "motion JPEG without its clip": (lambda: saved(MAIN, "JPEG", xmp=MOTION), None),
    "Google's motion HEIC": (lambda: heic(MAIN) + box(b"mpvd", clip(OTHER)), CLIP),
    "Samsung's motion JPEG": (lambda: JPEG + samsung(b"MotionPhoto_Data", clip(OTHER)), CLIP),
    "Samsung's motion HEIC": (lambda: heic(MAIN) + box(b"sefd", samsung(b"MotionPhoto_Data", clip(OTHER))), CLIP),
    "Samsung's trailer": (lambda: JPEG + samsung(b"Image_UTC_Data", b"1700000000000"), None),
    "raw trailer": (lambda: JPEG + np.random.default_rng(0).bytes(10**6) + b"\xff\xd8\xff\xe0II*\0", None),
    "EXIF thumbnail": (lambda: saved(MAIN, "JPEG", exif=tagged(1).tobytes() + saved(OTHER, "JPEG")), None),
    "MPO of two": (lambda: several("MPO", MAIN, OTHER), SECOND),
    "large MPO of two": (lambda: several("MPO", LARGE, OTHER), SECOND),
    "preview": (lambda: several("MPO", MAIN, PREVIEW), None),
    "large, turned, with a preview": (lambda: saved(LARGE, "JPEG", exif=tagged(6)) + saved(PREVIEW, "JPEG"), None),
    "preview with bars": (lambda: several("MPO", MAIN, ImageOps.pad(MAIN, (480, 270))), None),
    "preview with one more face": (lambda: several("MPO", MAIN, with_small_face(PREVIEW)), SECOND),
    "picture after a preview": (lambda: several("MPO", MAIN, PREVIEW, OTHER), SECOND),
    "gain map": (lambda: several("MPO", MAIN, GAIN_MAP, xmp=ULTRA_HDR), None),
    "ISO gain map": (lambda: JPEG + saved(GAIN_MAP, "JPEG", comment=b"urn:iso:std:iso:ts:21496:-1"), None),
    "false gain map": (lambda: several("MPO", MAIN, OTHER.convert("L"), xmp=ULTRA_HDR), SECOND),
    "depth map": (lambda: JPEG + samsung(b"DualShot_DepthMap_1", saved(depth_map(), "JPEG")), None),
    "cut-off second picture": (lambda: JPEG + saved(OTHER, "JPEG")[:-3000], "further content that is damaged"),
}


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize(("make", "unread"), FILES.values(), ids=FILES)
def test_further_content_is_named(make, unread, tmp_path):
    (path := tmp_path / "file").write_bytes(data := make())
    opener = pillow_heif.HeifImageFile if data[8:11] == b"hei" else Image.open
    (loaded := opener(path)).load()
    for source in (path, data, io.BytesIO(data), opener(io.BytesIO(data)), loaded):
        assert open_picture(detached(source)).turned(1).unread == unread


def test_an_image_without_its_file_tells_what_it_can():
    def loaded(data, frame=0):
        (image := Image.open(io.BytesIO(data))).seek(frame)
        image.load()
        return open_picture(image).unread

    assert loaded(saved(MAIN, "JPEG", xmp=MOTION) + clip(OTHER)) == CLIP
    assert loaded(several("MPO", MAIN, OTHER)) == loaded(several("MPO", MAIN, OTHER), 1) == SECOND
    assert loaded(several("MPO", MAIN, PREVIEW)) == SECOND  # a preview cannot be told from a second picture


def test_real_photos_hold_nothing_more(data):
    assert {open_picture(path).unread for path in (data / "formats/heic").iterdir()} == {None}
    assert {open_picture(path).unread for path in (data / "formats/mpo").iterdir()} == {SECOND}  # stereo pairs


@pytest.mark.parametrize(
    ("streams", "cover", "unread"),
    [
        ([PREVIEW], None, None),
        ([PREVIEW, OTHER], None, "a second video stream"),
        ([PREVIEW], MAIN, None),
        ([PREVIEW], OTHER, "cover art"),
    ],
)
def test_a_videos_further_content_is_named(streams, cover, unread):
    with open_video(clip(*streams, cover=cover)) as video:
        assert len(list(video)) == 3
    assert video.unread == unread


def recording(level, kind="mpegts", codec="libx264", frames=10, **options):
    with av.open(file := io.BytesIO(), "w", format=kind, container_options=options) as container:
        stream = container.add_stream(codec, 25, width=64, height=64)
        for _ in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (64, 64), (level,) * 3))))
        container.mux(stream.encode())
    return file.getvalue()


@pytest.mark.parametrize(
    "change",
    [
        {"mpegts_start_pid": "512"},
        {"mpegts_start_pid": "512", "mpegts_pmt_start_pid": "4200", "mpegts_service_id": "7"},
        {"codec": "mpeg2video"},
    ],
    ids=["stream", "programme", "codec"],
)
@pytest.mark.parametrize("reader", [io.BytesIO, Pipe])
def test_every_frame_of_a_joined_mpegts_is_read(change, reader):
    with open_video(reader(recording(50) + recording(200, **change) + recording(50))) as video:
        frames = list(video)
    assert [frame.sketch.mean() > 128 for frame in frames] == [False] * 10 + [True] * 10 + [False] * 10
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 25)
    assert (video.damage, video.unread) == (None, None)


@pytest.mark.parametrize(("kind", "codec"), [("mp4", "mpeg4"), ("flv", "flv"), ("asf", "wmv2"), ("mpeg", "mpeg2video")])
def test_a_joined_recording_that_is_not_read_is_named(kind, codec):
    first = recording(50, kind, codec, frames=200)
    second = recording(200, kind, codec).replace(b"\0\0\1\xe0", b"\0\0\1\xe1")
    for data, unread in ((first, None), (first + second, "a second video stream")):
        with open_video(data) as video:
            assert len(list(video)) == 200
        assert video.unread == unread


def test_a_tail_of_false_starts_is_given_up_on():
    assert open_picture(JPEG + b"\xff\xd8\xff\xe0\0\2" * 20).unread == "further content that is damaged"

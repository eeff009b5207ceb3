"""Reading a video's frames: upright, timed by its own clock, and as far as the file goes."""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import chain
from pathlib import Path
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from howold.errors import PictureError
from howold.media import concatenated
from howold.media.colour import Cicp, Conversion, from_cicp, from_profile
from howold.media.folders import VideoSource
from howold.media.picture import Picture
from howold.media.similarity import is_copy
from howold.media.sources import open_picture

_MAX_PIXELS = 40_000_000  # 8K has 33 million
# FFmpeg gets an open file and no protocol, so no playlist or reference can lead it to an address or another file.
_CONFINED = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg", "protocol_whitelist": "none"}
_DECODING = {"max_pixels": str(_MAX_PIXELS)}
_DURATION_SLACK = 0.5  # seconds by which an intact file may overstate its length
_USUAL_FRAME_SECONDS, _LEAST_FRAME_SECONDS = 0.04, 0.001
_SKETCH_SIDE = 64
_MOST_BYTES_IN_MEMORY = 2**26
_NO_VIDEO = "the file holds no video in a supported codec"

# By the signs of the display matrix's a, b, c and d, which show the stored (x, y) at (ax + cy, bx + dy).
_TURN_UPRIGHT = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


@dataclass(frozen=True)
class Frame:
    time: float
    """Seconds from the start of the file, as a player shows them."""
    sketch: NDArray[np.uint8]
    """The upright frame squeezed into a tiny square, which is enough to see a cut."""
    stored: av.VideoFrame
    pixel_aspect: float
    turn: Image.Transpose | None
    to_srgb: Conversion | None = None

    def picture(self) -> Picture:
        """Upright, with square pixels."""
        width = max(round(self.stored.width * self.pixel_aspect), 1)
        rgb = _upright(VideoReformatter(), self.stored, (width, self.stored.height), self.turn)
        return Picture.of_rgb(rgb, self.to_srgb)

    def image(self) -> Image.Image:
        return self.picture().whole()


class Video:
    """Its frames can be iterated once. Afterwards `duration` says how much was read, and `damage` what was not.

    `unread` then names what else the file holds, such as "a second video stream"; it is None if nothing.
    """

    def __init__(self, first: "_Recording", others: Iterator["_Recording"]) -> None:
        self._recordings = chain([first], others)
        self.duration = 0.0
        self.damage: str | None = None
        self.unread = first.unread

    def __iter__(self) -> Iterator[Frame]:
        """Raises PictureError if not one frame can be read."""
        frame, unread = None, None
        try:
            for recording in self._recordings:
                start = self.duration
                for frame in recording.frames(start):
                    self.duration = frame.time + float(frame.stored.duration * (frame.stored.time_base or 0))
                    yield frame
                self.unread = unread = unread or recording.unread
                if recording.is_cut_off:
                    stated = start + recording.stated_seconds
                    self.damage = f"the video is cut off: only {self.duration:.1f} s of {stated:.1f} s could be read"
                elif recording.is_damaged:
                    self.damage = f"the video is damaged or cut off: {self.duration:.1f} s were read, perhaps with gaps"
        except PictureError as error:
            if frame is None:
                raise
            self.damage = f"only {self.duration:.1f} s could be read: {error}"
        if frame is None:
            raise PictureError("the video is damaged or cut off: no frame could be read")


class _Recording:
    """The main video stream of a file, or of one of the recordings that were joined in it."""

    def __init__(self, container: InputContainer, file: IO[bytes], threads: int) -> None:
        covers = [stream for stream in container.streams.video if stream.disposition & Disposition.attached_pic]
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.codec_context:
            raise PictureError(_NO_VIDEO)
        codec = stream.codec_context
        if codec.width * codec.height > _MAX_PIXELS:
            raise PictureError(f"{codec.width}x{codec.height} is over the limit of {_MAX_PIXELS // 10**6} megapixels")
        codec.options = dict(_DECODING)
        codec.thread_type, codec.thread_count = "AUTO", threads
        self._container, self._file, self._stream = container, file, stream
        self._covers: dict[int, Image.Image | None] = {cover.index: None for cover in covers if cover is not stream}
        """By stream, the cover art that no frame has matched so far."""
        self._has_second_stream = len(container.streams.video) - len(self._covers) > 1
        self.is_damaged = self.is_cut_off = False

    @property
    def unread(self) -> str | None:
        if self._has_second_stream:
            return "a second video stream"
        return "cover art" if self._covers else None

    @property
    def stated_seconds(self) -> float:
        if self._stream.duration and self._stream.time_base:
            return float(self._stream.duration * self._stream.time_base)
        return (self._container.duration or 0) / av.time_base

    def frames(self, start: float) -> Iterator[Frame]:
        """Timed from `start`."""
        aspect = min(max(float(self._stream.sample_aspect_ratio or 1), 0.25), 4)
        sketcher, turn, count = VideoReformatter(), None, 0
        origin = (self._container.start_time or 0) / av.time_base
        for count, (time, stored) in enumerate(_timed(self._decoded(), origin), start=1):
            if count == 1:
                turn, profile = _turn(stored), _profile(stored)
            cicp = Cicp(stored.color_primaries, stored.color_trc)
            to_srgb = from_profile(profile) if profile and not cicp.is_hdr else from_cicp(cicp)
            sketch = _upright(sketcher, stored, (_SKETCH_SIDE, _SKETCH_SIDE), turn)
            sketch = to_srgb(sketch) if to_srgb else sketch
            self._covers = {n: art for n, art in self._covers.items() if not (art and is_copy(art, sketch))}
            yield Frame(start + time, np.asarray(sketch), stored, aspect, turn, to_srgb)
        self.is_damaged |= not count

    def _decoded(self) -> Iterator[av.VideoFrame]:
        end, last_byte = 0.0, 1
        try:
            for packet in self._container.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
                last_byte = max(last_byte, (packet.pos or 0) + packet.size)
                self.is_damaged |= packet.is_corrupt
                if packet.stream is self._stream and packet.size:
                    yield from self._decode(packet)
                elif packet.stream_index in self._covers and packet.size:
                    with suppress(PictureError):
                        self._covers[packet.stream_index] = open_picture(bytes(packet)).fitted(4 * _SKETCH_SIDE)
        except (av.FFmpegError, OSError):
            self.is_damaged = True
        yield from self._decode(None)
        self.is_cut_off = end < self.stated_seconds - _DURATION_SLACK
        self._has_second_stream |= concatenated.has_unread_recording(self._file, self._container.format.name, last_byte)

    def _decode(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        """The frames that are ready, or with None the last ones."""
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            self.is_damaged = True
            return []
        for frame in frames:
            frame.time_base = self._stream.time_base  # the last ones have no packet to take it from
            self.is_damaged |= frame.is_corrupt
        return frames


@contextmanager
def open_video(source: VideoSource, threads: int = 1) -> Iterator[Video]:
    """Raises PictureError, naming the cause, for a source that holds no readable video."""
    with closing(_recordings(source, threads)) as recordings:
        if not (first := next(recordings, None)):
            raise PictureError(_NO_VIDEO)
        yield Video(first, recordings)


def _recordings(source: VideoSource, threads: int) -> Generator[_Recording, None, None]:
    """Each is open until the next is asked for."""
    with ExitStack() as stack:
        try:
            if isinstance(source, str | os.PathLike):
                source = stack.enter_context(Path(source).open("rb"))
            file = BytesIO(source) if isinstance(source, bytes) else source
            if not file.seekable():  # an index may come last, and joins are looked for beforehand
                pipe, file = file, stack.enter_context(SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY))
                copyfileobj(pipe, file)
            if not file.seek(0, os.SEEK_END):
                raise PictureError("the file is empty")
            with _opened(file) as container:
                if container.format.name != "mpegts":
                    yield _Recording(container, file, threads)
                    return
            for part in concatenated.recordings(file):
                with _opened(part) as container:
                    if container.streams.video:
                        yield _Recording(container, part, threads)
        except av.FFmpegError as error:
            raise PictureError("not a video in a supported format, or cut off before its index") from error
        except OSError as error:
            raise PictureError(error.strerror or str(error)) from error


def _opened(file: IO[bytes]) -> InputContainer:
    file.seek(0)
    return av.open(file, "r", options=_DECODING, container_options=_CONFINED)


def _timed(frames: Iterator[av.VideoFrame], origin: float) -> Iterator[tuple[float, av.VideoFrame]]:
    """With times that always rise, though stamps may be missing or out of order."""
    time = -_LEAST_FRAME_SECONDS
    for frame in frames:
        if (stamp := frame.time) is None:
            time += _USUAL_FRAME_SECONDS
        else:
            if stamp - origin < time - 1:  # joined recordings restart the clock
                origin = stamp - time - _USUAL_FRAME_SECONDS
            time = max(stamp - origin, time + _LEAST_FRAME_SECONDS)
        yield time, frame


def _profile(frame: av.VideoFrame) -> bytes | None:
    stored = frame.side_data.get("ICC_PROFILE")
    return profile if stored is not None and (profile := bytes(stored))[16:20] == b"RGB " else None


def _turn(frame: av.VideoFrame) -> Image.Transpose | None:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    a, b, c, d = np.sign((np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]] / 2**16).round()).astype(int).tolist()
    return _TURN_UPRIGHT.get((a, b, c, d))


def _upright(
    reformatter: VideoReformatter, frame: av.VideoFrame, size: tuple[int, int], turn: Image.Transpose | None
) -> Image.Image:
    try:
        # Through four bytes a pixel, as Pillow keeps them, which takes a third of the time of `to_image`.
        plane = reformatter.reformat(frame, *size, "rgb0", interpolation="AREA", threads=1).planes[0]
    except av.FFmpegError as error:
        raise PictureError(f"the video's pixels cannot be converted to RGB ({error.strerror})") from error
    image = Image.frombytes("RGB", size, memoryview(plane), "raw", "RGBX", plane.line_size)
    return image if turn is None else image.transpose(turn)

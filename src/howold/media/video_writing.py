"""Writing pictures as a video that plays everywhere."""

from collections.abc import Iterable
from fractions import Fraction
from typing import IO

import av
from PIL import Image

_TICK = Fraction(1, 90_000)
_BT601 = 5


def write_video(timed_images: Iterable[tuple[float, Image.Image]], file: IO[bytes]) -> None:
    """H.264 in MP4, at the size of the first image, each shown from its own time in seconds."""
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast", "crf": "21"})
        codec = stream.codec_context
        codec.time_base = _TICK
        codec.max_b_frames = 0  # with them, MP4 misstates the length of a variable frame rate
        codec.colorspace = _BT601  # as the pixels are converted; players would guess otherwise
        tick = -1
        for time, image in timed_images:
            if tick < 0:
                codec.width, codec.height = (side + side % 2 for side in image.size)  # H.264 wants even sides
            frame = av.VideoFrame.from_image(image)
            frame.pts = tick = max(round(time / _TICK), tick + 1)
            frame.time_base = _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())

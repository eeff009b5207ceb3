"""`python -m benchmarks.video DATA`: the command's speed and memory on video. Run nothing else meanwhile."""

import resource
import subprocess
import sys
from fractions import Fraction
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import click

from benchmarks.contender import SCRIPTS
from benchmarks.tables import table

HD, SMALL = (1280, 720, 30), (320, 180, 10)  # width, height and frames a second


def encoded(source: Path, target: Path, shape: tuple[int, int, int], frames: slice) -> Path:
    """As H.264 at the bit rate of a streaming site: 2.5 Mbit/s for 720p."""
    width, height, rate = shape
    with av.open(source) as original, av.open(target, "w") as copy:
        stream = copy.add_stream("libx264", rate, options={"preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.bit_rate = width, height, round(0.09 * width * height * rate)
        for number, frame in enumerate(islice(original.decode(video=0), frames.start, frames.stop, frames.step)):
            frame = frame.reformat(width, height, "yuv420p")
            frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, rate), 0
            copy.mux(stream.encode(frame))
        copy.mux(stream.encode())
    return target


def looped(clip: Path, seconds: int) -> Path:
    """Repeated without encoding it again; each repeat is a new shot."""
    target = clip.with_stem(f"{clip.stem}-{seconds}")
    with av.open(target, "w") as copy:
        repeat = -1
        while True:
            repeat += 1
            with av.open(clip) as original:
                stream = original.streams.video[0]
                if not repeat:
                    copy.add_stream_from_template(stream)
                for packet in filter(lambda packet: packet.size, original.demux(stream)):
                    packet.pts += repeat * stream.duration
                    packet.dts += repeat * stream.duration
                    if packet.dts * packet.time_base >= seconds:
                        return target
                    packet.stream = copy.streams[0]
                    copy.mux(packet)


def measured(label: str, clip: Path, seconds: int, *options: str | Path) -> list[str]:
    command = [sys.executable, "-m", "howold", "estimate", looped(clip, seconds), *options]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall, peak = map(float, subprocess.check_output([sys.executable, SCRIPTS / "whole.py", *command]).split())
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return [label, f"{seconds:,} s", f"{seconds / wall:.1f}x", f"{cpu / seconds * 1000:.0f} ms", f"{peak / 1e6:.0f} MB"]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    clips = data / "formats" / "video"
    with TemporaryDirectory() as folder:
        work = Path(folder)
        one = encoded(clips / "one_face_expressions.mp4", work / "one.mp4", HD, slice(300))
        stage = encoded(clips / "stage_with_cuts.mp4", work / "stage.mp4", HD, slice(None))
        none = encoded(clips / "face_then_no_face.mov", work / "none.mp4", HD, slice(73, None))
        small = encoded(clips / "one_face_expressions.mp4", work / "small.mp4", SMALL, slice(0, None, 2))
        rows = [
            measured("720p, one face", one, 30),
            measured("The same, ten times as long", one, 300),
            measured("720p, no face", none, 30),
            measured("720p, a dozen people and 4 cuts in every 9 s", stage, 30),
            measured("720p, one face, `--over 18` (thorough)", one, 20, "--over", "18"),
            measured("720p, one face, `--draw`", one, 10, "--draw", work / "drawn"),
            measured("180p at 10 frames a second, `--fps 2`", small, 360, "--fps", "2"),
            measured("The same for an hour", small, 3600, "--fps", "2"),
        ]
    header = ["", "Length", "Times real time", "CPU time for a second", "Peak memory"]
    click.echo(table("Video, whole command", header, rows))


if __name__ == "__main__":
    main()

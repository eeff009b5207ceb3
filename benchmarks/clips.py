"""Made-up clips in which people replace or pass each other, with the truth about who is where."""

import csv
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from howold.media.video_writing import write_video

SIZE, RATE, SECONDS = (480, 270), 15, 5
SIMILAR_YEARS = 3
_CLEARLY = 0.75  # of the middle of a box, for it to show one person and not a blend


class Pose(NamedTuple):
    x: float
    """The middle of the head, as a share of the frame's width."""
    opacity: float = 1


Script = Callable[[float], list[Pose]]
"""Where each person is at a time, the furthest from the camera first."""


def ramp(time: float, start: float, length: float) -> float:
    return min(max((time - start) / length, 0), 1)


def door(random: Random) -> Script:
    """One walks out, and the other walks in from that side."""
    walk, gap, way = random.uniform(0.4, 1.4), random.uniform(-0.3, 0.6), random.choice((-0.65, 0.65))
    return lambda t: [Pose(0.5 + way * ramp(t, 1, walk)), Pose(0.5 + way * (1 - ramp(t, 1 + walk + gap, walk)))]


def cut(random: Random) -> Script:
    gap = random.choice((0, random.uniform(0, 1.2)))
    return lambda t: [Pose(0.5, t < 2), Pose(0.5, t >= 2 + gap)]


def fade(random: Random) -> Script:
    """One fades out, and then the other fades in."""
    length = random.uniform(0.2, 1.2)
    return lambda t: [Pose(0.5, 1 - ramp(t, 1.2, length)), Pose(0.5, ramp(t, 1.2 + length, length))]


def dissolve(random: Random) -> Script:
    length = random.uniform(0.2, 3)
    return lambda t: [Pose(0.5, t < 1 + length), Pose(0.5, ramp(t, 1, length))]


def step_in_front(random: Random) -> Script:
    walk = random.uniform(0.3, 2)
    return lambda t: [Pose(0.5, t < 1 + walk), Pose(1.15 - 0.65 * ramp(t, 1, walk))]


def cross(random: Random) -> Script:
    """They pass each other, or meet and turn back."""
    walk, turn = random.uniform(1, 4), random.choice((abs, float, float))
    return lambda t: [Pose(0.5 + side * turn(0.3 - 0.6 * ramp(t, 0.5, walk))) for side in (-1, 1)]


def queue(random: Random) -> Script:
    speed, spacing = random.uniform(0.3, 0.9), random.uniform(0.22, 0.36)
    return lambda t: [Pose(speed * t - 0.1 - place * spacing) for place in range(3)]


def alone(random: Random) -> Script:
    """One person paces to and fro."""
    reach, pace = random.uniform(0, 0.35), random.uniform(0.5, 2.5)
    return lambda t: [Pose(0.5 + reach * math.sin(pace * t))]


KINDS = (door, cut, fade, dissolve, step_in_front, cross, queue, alone)


@dataclass(frozen=True)
class Actor:
    """A head from a photo, which sways, tilts, nears and catches the light as time goes on."""

    head: Image.Image
    phase: float

    def layer(self, pose: Pose, time: float) -> Image.Image:
        sway, tilt, zoom, light = (math.sin(pace * time + pace * self.phase) for pace in (2.3, 1.7, 1.1, 1.4))
        head = ImageEnhance.Brightness(self.head).enhance(1 + 0.12 * light)
        head = head.resize([round(side * (1 + 0.06 * zoom)) for side in head.size], Image.Resampling.BILINEAR)
        head = head.rotate(8 * tilt, Image.Resampling.BILINEAR)
        head.putalpha(head.getchannel("A").point(lambda alpha: round(alpha * pose.opacity)))
        layer = Image.new("RGBA", SIZE)
        layer.paste(head, (round(pose.x * SIZE[0] - head.width / 2), round((SIZE[1] - head.height) / 2 + 5 * sway)))
        return layer


@dataclass(frozen=True)
class Clip:
    script: Script
    actors: list[Actor]
    backdrop: tuple[int, ...]

    @classmethod
    def make(cls, kind: Callable[[Random], Script], photos: list[tuple[Path, float]], seed: int) -> "Clip":
        """With an odd seed, the people are of similar age. In every third clip they share one light and colour."""
        random = Random(f"{kind.__name__} {seed}")
        script, (_, age) = kind(random), random.choice(photos)
        pool = [path for path, other in photos if seed % 2 == 0 or abs(other - age) <= SIMILAR_YEARS]
        side, count = random.randint(90, 190), len(script(0))
        pool = pool if len(pool) >= count else [path for path, _ in photos]
        heads = [Image.open(path).convert("RGB").resize((side, side)) for path in random.sample(pool, count)]
        if seed % 3 == 0:
            heads = [_lit_like(head, heads[0]) for head in heads]
        actors = [Actor(_cut_out(head), random.uniform(0, 100)) for head in heads]
        return cls(script, actors, tuple(random.randint(40, 200) for _ in "RGB"))

    @cached_property
    def video(self) -> bytes:
        write_video(((n / RATE, self._frame(n / RATE)) for n in range(SECONDS * RATE)), file := BytesIO())
        return file.getvalue()

    def who(self, time: float, x: float, y: float) -> int | None:
        """The person who shows at that point, if one clearly does."""
        shares = np.zeros(len(self.actors))
        for number, layer in self._layers(time):
            opacity = np.asarray(layer)[int(y), int(x), 3] / 255
            shares *= 1 - opacity
            shares[number] = opacity
        return int(shares.argmax()) if shares.max() > _CLEARLY * shares.sum() else None

    def _frame(self, time: float) -> Image.Image:
        frame = Image.new("RGB", SIZE, self.backdrop)
        for _, layer in self._layers(time):
            frame.paste(layer, mask=layer)
        return frame

    def _layers(self, time: float) -> Iterator[tuple[int, Image.Image]]:
        for number, (actor, pose) in enumerate(zip(self.actors, self.script(time), strict=True)):
            if pose.opacity and -0.3 < pose.x < 1.3:
                yield number, actor.layer(pose, time)


def labelled_photos(data: Path) -> list[tuple[Path, float]]:
    """APPA-REAL's validation pictures and their ages."""
    with (data / "appa-real" / "val.csv").open(encoding="utf-8") as table:
        return [(data / "appa-real" / row["file"], float(row["age"])) for row in csv.DictReader(table)]


def _lit_like(head: Image.Image, model: Image.Image) -> Image.Image:
    """With the mean and spread of each colour in the middle of `model`."""
    middle = (slice(head.height // 4, -head.height // 4),) * 2
    pixels, wanted = np.asarray(head, float), np.asarray(model, float)[middle]
    scaled = (pixels - pixels[middle].mean((0, 1))) / pixels[middle].std((0, 1)) * wanted.std((0, 1))
    return Image.fromarray((scaled + wanted.mean((0, 1))).clip(0, 255).astype(np.uint8))


def _cut_out(head: Image.Image) -> Image.Image:
    """An oval, so that the photo's own background does not tell people apart."""
    mask = Image.new("L", head.size)
    ImageDraw.Draw(mask).ellipse((0.14 * head.width, 3, 0.86 * head.width, head.height - 3), 255)
    return Image.merge("RGBA", (*head.split(), mask.filter(ImageFilter.BoxBlur(2))))

"""From a video to people with ages: sample, detect, track, and judge each track by its best frames."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from threading import Event

from howold.ages.pooling import pooled
from howold.errors import needs_extra
from howold.faces import FaceFinder, FaceLocation, detail, quality_issue
from howold.faces.appearance import Appearance
from howold.faces.track import Observation, Track, Tracker, frontality
from howold.media import Picture
from howold.media.folders import VideoSource, path_of
from howold.media.shots import Change, SampledFrame, sample_frames
from howold.models import Model
from howold.models.onnx_model import OnnxModel
from howold.parallel import map_in_order, usable_cores
from howold.pipeline.face import Box, Person
from howold.pipeline.result import Result, Skip, Skipped
from howold.pipeline.screening import screening_model

with needs_extra("video"):
    from howold.media.video import open_video

_QUICK_SIDE = 960  # a quick scan sees a frame at this size or less
_MOST_THREADS = 4  # for each video, since a stream may have one on every core
_LEAST_QUALITY = 1e-3


@dataclass(frozen=True)
class _Scan:
    time: float
    changes: list[Change]
    observations: list[Observation]

    def cuts_off(self, track: Track) -> bool:
        shares = [edge / side for edge, side in zip(track.last.face.box, track.last.frame_size * 2, strict=True)]
        return any(change.is_cut_within(*shares) for change in self.changes)


@dataclass(frozen=True)
class PeopleFinder:
    detector: FaceFinder
    model: Model
    level: float
    min_size: float
    thorough: bool
    fps: float

    @cached_property
    def screener(self) -> OnnxModel:
        return screening_model(self.model)

    def find(self, source: VideoSource, workers: int | None, stop: Event) -> Result:
        threads = min(workers or usable_cores(), _MOST_THREADS)
        with open_video(source, threads) as video:
            frames = takewhile(lambda _: not stop.is_set(), video)
            scans = map_in_order(self._scan, sample_frames(frames, self.fps), threads, ahead=2)
            tracks = takewhile(lambda _: not stop.is_set(), _tracks(scans))
            judged = list(map_in_order(partial(self._judge, stop), tracks, self.model.concurrency or threads, ahead=2))
        people = [one for one in judged if isinstance(one, Person)]
        error = "the job was stopped before the end of this video" if stop.is_set() else video.damage
        return Result(
            sorted(people, key=lambda one: (one.first_seen, -one.box.width * one.box.height)),
            file=path_of(source),
            skipped=[one for one in judged if isinstance(one, Skipped)],
            thorough=self.thorough,
            unread=video.unread,
            error=error,
            duration=video.duration,
        )

    def _scan(self, sample: SampledFrame) -> _Scan:
        picture = sample.frame.picture()
        long_side = max(picture.width, picture.height)
        image, scale = picture.reduced(1 if self.thorough else math.ceil(long_side / _QUICK_SIDE))
        faces, suspects = self.detector.search(Picture.of(image))
        observations = [
            self._observe(sample.frame.time, _enlarged(face, scale, picture), picture, is_suspect=number >= len(faces))
            for number, face in enumerate(faces + suspects)
        ]
        return _Scan(sample.frame.time, sample.changes, observations)

    def _observe(self, time: float, face: FaceLocation, picture: Picture, *, is_suspect: bool) -> Observation:
        screened = self.screener.view.crop(picture, face.landmarks)
        answer, features = self.screener.answer_and_features(screened)
        appearance = Appearance.of(screened, features, self.screener.view.margin)
        observation = Observation(time, (picture.width, picture.height), face, appearance, is_suspect)
        if is_suspect or face.size < self.min_size:
            return observation
        crop = screened if self.model.view == self.screener.view else self.model.view.crop(picture, face.landmarks)
        # A covered face scores lower, a small, dark or blurred one has less detail, and a profile hides half.
        quality = (1 if face.score is None else face.score) ** 4 * detail(crop) * frontality(face)
        quality, unfit = max(quality, _LEAST_QUALITY), quality_issue(face, picture)
        return observation._replace(
            crop=crop, quality=quality, answer=answer if self.thorough else None, quality_issue=unfit
        )

    def _judge(self, stop: Event, track: Track) -> Person | Skipped:
        """By its frames that show the whole face, if it has any."""
        frames = [observation for observation in track.best if not observation.quality_issue] or track.best
        asked = [(self.model.answer(g.crop), g.quality) for g in frames if g.crop and not stop.is_set()]
        if not asked:
            cause = Skip.SUSPECTED if track.is_suspect else Skip.SMALL
            return Skipped(Box.around(*track.last.face.box), cause, track.last.time)
        best, answer = max(frames, key=lambda observation: observation.quality), pooled(*zip(*asked, strict=True))
        box, score = Box.around(*best.face.box), best.face.score
        unfit = best.quality_issue or answer.message  # a provider's filter is likeliest to block the frames of a child
        return Person(box, score, answer, self.level, unfit, path=track.path, stretches=track.stretches)


def _tracks(scans: Iterable[_Scan]) -> Iterator[Track]:
    """Each one as soon as it has ended, so that its crops can go."""
    tracker = Tracker()
    for scan in scans:
        yield from tracker.end(scan.cuts_off)
        yield from tracker.update(scan.time, scan.observations)
    yield from tracker.tracks


def _enlarged(face: FaceLocation, scale: int, picture: Picture) -> FaceLocation:
    left, top, right, bottom = (edge * scale for edge in face.box)
    box = left, top, min(right, picture.width), min(bottom, picture.height)
    return replace(face, box=box, landmarks=face.landmarks * scale)

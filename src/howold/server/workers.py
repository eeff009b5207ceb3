"""Running requests on threads, with a bounded queue, and no longer than their client waits."""

import asyncio
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from functools import partial
from typing import TypeVar

from PIL import Image
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from howold.ages import Answer
from howold.models import Model
from howold.parallel import usable_cores
from howold.server.clips import is_clip
from howold.server.limits import Limits
from howold.server.pixels import checked_pixels
from howold.server.refusals import busy

Outcome = TypeVar("Outcome")


class Workers:
    """Three queues, so that clips and very large pictures neither add up in memory nor hold up the rest."""

    def __init__(self, model: Model, limits: Limits) -> None:
        self._model, self._limits = model, limits
        threads = max(usable_cores(), model.concurrency or 1)
        self._turns = threading.Semaphore(model.concurrency or threads)
        self._ordinary, self._large = _Queue(threads, limits.waiting), _Queue(1, limits.waiting)
        self._clips = _Queue(1, limits.clips_waiting)

    async def run(
        self,
        request: Request,
        uploads: Collection[UploadFile],
        job: Callable[[Model], Outcome],
        clip_job: Callable[[Model, threading.Event], Outcome] | None = None,
    ) -> Outcome:
        """`job` decodes `uploads` one by one. The request's body must have been read.

        For a clip, `clip_job` runs instead, and must end once its event is set.
        """
        gone = threading.Event()

        def work() -> Outcome:
            return job(self._model_for_request(gone))

        def work_if_ordinary() -> Outcome:
            if clip_job and any(map(is_clip, uploads)):
                raise _ClipError
            if max(checked_pixels(upload, self._limits) for upload in uploads) > self._limits.large_pixels:
                raise _LargePictureError
            return work()

        try:
            return await self._ordinary.run(work_if_ordinary, request, gone)
        except _LargePictureError:
            return await self._large.run(work, request, gone)
        except _ClipError:
            assert clip_job
            return await self._clips.run(partial(self._within_time, clip_job, gone), request, gone)

    def _model_for_request(self, gone: threading.Event) -> Model:
        return _RequestModel(self._model, self._turns, gone, crowded=self._ordinary.is_crowded)

    def _within_time(self, job: Callable[[Model, threading.Event], Outcome], stop: threading.Event) -> Outcome:
        """Running out of time stops the work just as the client's leaving does."""
        timer = threading.Timer(seconds := self._limits.clip_time, stop.set)
        timer.start()
        try:
            with suppress(ClientDisconnect):
                outcome = job(self._model_for_request(stop), stop)
                if not stop.is_set():
                    return outcome
        finally:
            timer.cancel()
        raise HTTPException(422, f"the clip takes more than the limit of {seconds:g} s to check; send a shorter one")


class _LargePictureError(Exception):
    pass


class _ClipError(Exception):
    pass


class _Queue:
    def __init__(self, threads: int, waiting: int) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="howold")
        self._threads, self._most, self._pending = threads, threads + waiting, 0

    @property
    def is_crowded(self) -> bool:
        return self._pending >= self._threads

    async def run(self, work: Callable[[], Outcome], request: Request, gone: threading.Event) -> Outcome:
        if self._pending >= self._most:
            raise busy()
        job = self._pool.submit(work)

        async def drop_when_client_leaves() -> None:
            await request.receive()  # after the body, nothing else can come
            gone.set()
            job.cancel()

        watch = asyncio.create_task(drop_when_client_leaves())
        self._pending += 1
        try:
            return await asyncio.wrap_future(job)
        except asyncio.CancelledError:  # by the watch, or because the server is stopping
            gone.set()
            raise busy() from None
        finally:
            self._pending -= 1
            watch.cancel()


class _RequestModel(Model):
    """Wraps the model for one request. It limits simultaneous calls, and makes none once the client has left."""

    def __init__(self, model: Model, turns: threading.Semaphore, gone: threading.Event, *, crowded: bool) -> None:
        self._model, self._turns, self._gone = model, turns, gone
        self.view, self.detector_device, self.evidence = model.view, model.detector_device, model.evidence
        self.concurrency = 1 if crowded else model.concurrency  # the other threads have pictures of their own
        self.members, self.detector = [model], model.detector

    def check(self) -> None:
        """The model was checked when the server started."""

    def for_check(self, limit: float, false_accept_rate: float) -> Model:
        checker = copy(self)
        checker._model = self._model.for_check(limit, false_accept_rate)
        return checker

    def answer(self, crop: Image.Image) -> Answer:
        with self._turns:
            if self._gone.is_set():
                raise ClientDisconnect
            return self._model.answer(crop)

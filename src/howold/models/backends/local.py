"""What the backends that run on this machine share: finding weights, choosing hardware, and batching."""

import gc
import os
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from howold.errors import StoppedError, needs_extra
from howold.models.backend import Backend, Question, Raw
from howold.models.settings import Settings

with needs_extra("hf"):
    import torch

    from howold.models.hardware import best_device, best_dtype, pin

_CPU_BATCH, _GPU_BATCH = 4, 16


class LocalBackend(Backend):
    """`name` is a folder, or a repository on the Hub with an optional `@revision`."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._repository, self._revision, version = pin(name)
        self.pinned_name = (
            f"{self._repository}@{self._revision}" if self._revision else os.path.realpath(self._repository)
        )
        self.device = best_device(settings.device)
        self.dtype = getattr(torch, settings.dtype) if settings.dtype else best_dtype(self.device)
        self.identity = {"backend": type(self).__name__, "weights": version, "dtype": str(self.dtype)}
        self._batch_size = settings.batch_size or (_CPU_BATCH if self.device == "cpu" else _GPU_BATCH)
        self.concurrency = 2 * self._batch_size  # the next batch is prepared while this one runs
        self._waiting: deque[tuple[Question, Future[Raw]]] = deque()
        self._running = threading.Lock()
        self.model: Any = None

    @property
    def version(self) -> str:
        return f"{self.identity['weights']}, {self.identity['dtype']}"

    @abstractmethod
    def load(self) -> Any:
        """Loads and returns the model, which `run` then finds in `self.model`."""

    @abstractmethod
    def run(self, questions: Sequence[Question]) -> list[Raw]: ...

    def pretrained(self, kind: Any, **options: Any) -> Any:
        return kind.from_pretrained(self._repository, revision=self._revision, trust_remote_code=False, **options)

    def send(self, question: Question) -> Raw:
        """Queues the question. Whichever thread gets the lock runs the waiting questions as one batch."""
        reply: Future[Raw] = Future()
        self._waiting.append((question, reply))
        while not reply.done():
            if self._running.acquire(timeout=0.01):
                try:
                    if not reply.done():
                        self._run_next_batch()
                finally:
                    self._running.release()
        return reply.result()

    def release(self) -> None:
        self.model = None
        gc.collect()

    def _run_next_batch(self) -> None:
        # Questions with as many pictures are about as long, and padding is wasted work.
        shots = len(self._waiting[0][0].examples)
        batch = [entry for entry in list(self._waiting) if len(entry[0].examples) == shots][: self._batch_size]
        for entry in batch:
            del self._waiting[next(n for n, (_, reply) in enumerate(list(self._waiting)) if reply is entry[1])]
        try:
            if self.model is None:
                self.model = self.load()
            start = time.perf_counter()
            with torch.inference_mode():
                raws = self.run([question for question, _ in batch])
        except Exception as error:  # such as a lack of memory, or a template that refuses several pictures
            for _, reply in batch:
                reply.set_exception(
                    StoppedError(f"cannot {'run' if self.model else 'load'} it: {' '.join(str(error).split())[:400]}")
                )
            return
        for (_, reply), raw in zip(batch, raws, strict=True):
            reply.set_result(raw | {"seconds_each": (time.perf_counter() - start) / len(batch)})

"""What the backends that run on this machine share: finding weights, choosing hardware, and batching."""

import gc
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from howold.errors import ModelError, StoppedError, needs_extra
from howold.models.backend import Backend, Question, Raw, digest
from howold.models.settings import Settings

with needs_extra("hf"):
    import torch
    import transformers
    from huggingface_hub import hf_hub_download

_CPU_BATCH, _GPU_BATCH = 4, 16


class LocalBackend(Backend):
    """`name` is a folder, or a repository on the Hub with an optional `@revision`."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._repository, self._revision, version = _pin(name)
        self.device = _best_device(settings.device)
        self.dtype = getattr(torch, settings.dtype) if settings.dtype else _best_dtype(self.device)
        self.identity = {"backend": type(self).__name__, "weights": version, "dtype": str(self.dtype)}
        self._batch_size = settings.batch_size or (_CPU_BATCH if self.device == "cpu" else _GPU_BATCH)
        self.concurrency = 2 * self._batch_size  # the next batch is prepared while this one runs
        self._waiting: deque[tuple[Question, Future[Raw]]] = deque()
        self._running = threading.Lock()
        self._model: Any = None

    @abstractmethod
    def load(self) -> Any:
        """Gives the model, which `run` then finds in `_model`."""

    @abstractmethod
    def run(self, questions: Sequence[Question]) -> list[Raw]: ...

    def pretrained(self, kind: Any, **options: Any) -> Any:
        return kind.from_pretrained(self._repository, revision=self._revision, trust_remote_code=False, **options)

    def send(self, question: Question) -> Raw:
        """Whichever thread gets the model takes the others' questions along."""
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
        self._model = None
        gc.collect()

    def _run_next_batch(self) -> None:
        # Questions with as many pictures are about as long, and padding is wasted work.
        shots = len(self._waiting[0][0].examples)
        batch = [entry for entry in list(self._waiting) if len(entry[0].examples) == shots][: self._batch_size]
        for entry in batch:
            del self._waiting[next(n for n, (_, reply) in enumerate(list(self._waiting)) if reply is entry[1])]
        try:
            if self._model is None:
                transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
                self._model = self.load()
            start = time.perf_counter()
            with torch.inference_mode():
                raws = self.run([question for question, _ in batch])
        except Exception as error:  # such as a lack of memory, or a template that refuses several pictures
            for _, reply in batch:
                reply.set_exception(
                    StoppedError(f"cannot {'run' if self._model else 'load'} it: {' '.join(str(error).split())[:400]}")
                )
            return
        for (_, reply), raw in zip(batch, raws, strict=True):
            reply.set_result(raw | {"seconds_each": (time.perf_counter() - start) / len(batch)})


def _pin(name: str) -> tuple[str, str | None, str]:
    """Where to load from, at which commit, and a name for those very weights."""
    if (folder := Path(name).expanduser()).is_dir():
        files = sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.iterdir())
        return str(folder), None, digest(files)
    repository, _, revision = name.partition("@")
    try:
        commit = Path(hf_hub_download(repository, "config.json", revision=revision or None)).parent.name
    except Exception as error:  # the Hub's errors share no narrower base
        cause = " ".join(str(error).split())
        raise ModelError(f"cannot get {name}: it is no folder, and the Hugging Face Hub says: {cause}") from error
    return repository, commit, f"{repository}@{commit}"


def _best_device(asked: str | None) -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if asked == "cpu" or (asked is None and accelerator is None):
        return "cpu"
    if accelerator is None or asked not in (None, "gpu", accelerator.type):
        raise ModelError(f"PyTorch has no device {asked!r} here; it has {accelerator.type if accelerator else 'cpu'}")
    return accelerator.type


def _best_dtype(device: str) -> torch.dtype:
    """Half precision only where the hardware has it: emulated, it is several times slower than float32."""
    if device == "cpu":
        features = torch.cpu.get_capabilities()
        return torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else torch.float32
    return torch.bfloat16 if device == "cuda" and torch.cuda.is_bf16_supported(False) else torch.float16

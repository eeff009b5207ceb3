"""Loading and running an ONNX file. Its "card" is the JSON metadata in the file that says how to use it."""

import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from howold.errors import ModelError

BUNDLED = Path(__file__).parent / "weights"
CARD_KEY = "howold"
FORMAT_VERSION = 2  # 2 added `preprocessing` and `encoder`

GPU_PROVIDERS = {
    "cuda": "CUDAExecutionProvider",
    "migraphx": "MIGraphXExecutionProvider",
    "directml": "DmlExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
}
DEVICES = ("cpu", "gpu", *GPU_PROVIDERS)

Loaded = TypeVar("Loaded")
_second_core = ContextVar("second_core", default=False)
_CALLS_ON_ONE_CORE = 3  # a program that reads one photo would gain nothing by loading the network again


class Network:
    """Runs a file's network on RGB bytes; scaling and normalisation are part of its graph. Thread-safe."""

    def __init__(
        self, file: Path | bytes, kind: str | None, device: str = "cpu", *, weights_folder: Path | None = None
    ) -> None:
        """With no `kind`, the file may be of any kind, or a plain ONNX file, whose card is empty.

        `weights_folder` holds the files that the graph's weights are in, if they are not in the graph.
        """
        self.file, self.kind, self.device = file, kind, device
        self.name = _name(file)
        self._session = _open_session(file, device, weights_folder=weights_folder)
        text = self.metadata(CARD_KEY)
        self.card = _read_card(self.name, text, kind) if kind or text else {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.content(), self.kind, self.device)

    def __call__(self, pixels: NDArray[np.uint8], output: str = "output") -> NDArray[np.float32]:
        """Returns the named output for one picture of shape [height, width, 3]."""
        return self._choose_session().run([output], {"pixels": pixels[None]})[0][0]

    def run(self, tensor: NDArray[Any], outputs: list[str] | None = None) -> list[NDArray[Any]]:
        """Feeds the graph's only input, whatever it is called, and returns those outputs, or all."""
        return self._session.run(outputs, {self.inputs[0].name: tensor})

    @property
    def inputs(self) -> list[Any]:
        """The graph's inputs, each with a `name`, a `type` and a `shape`."""
        return self._session.get_inputs()

    @property
    def output_names(self) -> list[str]:
        return [output.name for output in self._session.get_outputs()]

    def content(self) -> bytes:
        return self.file if isinstance(self.file, bytes) else self.file.read_bytes()

    def metadata(self, key: str) -> str | None:
        return self._session.get_modelmeta().custom_metadata_map.get(key)

    def _choose_session(self) -> Any:
        return self._session


class _BundledOnCpu(Network):
    """Inside `second_core`, it runs from a second session that splits each layer between two threads."""

    def __init__(self, path: Path, kind: str, device: str) -> None:
        super().__init__(path, kind, device)
        self._calls = count()

    def __reduce__(self) -> tuple[Any, ...]:
        return _bundled_now, (self.kind, self.device)

    def _choose_session(self) -> Any:
        if _second_core.get() and next(self._calls) >= _CALLS_ON_ONE_CORE and (wide := _on_two_cores(self.file)).done():
            return wide.result()
        return self._session


@contextmanager
def second_core(is_idle: bool) -> Iterator[None]:
    """If a second core is idle, lets this thread run the bundled networks on two. The outputs do not change."""
    token = _second_core.set(is_idle)
    try:
        yield
    finally:
        _second_core.reset(token)


@cache
def bundled(kind: str, device: str) -> Future[Network]:
    """Starts loading the bundled "age" or "detector" network in a background thread, once for each device."""
    _onnxruntime()
    return _in_background(
        partial(_BundledOnCpu if device == "cpu" else Network, BUNDLED / f"{kind}.onnx", kind, device)
    )


def _bundled_now(kind: str, device: str) -> Network:
    return bundled(kind, device).result()


@cache
def _on_two_cores(path: Path) -> Future[Any]:
    return _in_background(partial(_open_session, path, "cpu", threads=2))


if hasattr(os, "register_at_fork"):  # a child would wait for ever on threads that it did not inherit
    os.register_at_fork(before=_on_two_cores.cache_clear)


def _in_background(load: Callable[[], Loaded]) -> Future[Loaded]:
    loader = ThreadPoolExecutor(1)
    loaded = loader.submit(load)
    loader.shutdown(wait=False)
    return loaded


def _onnxruntime() -> ModuleType:
    # ONNX Runtime uploads telemetry unless this is set before its first import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for programs that imported it before us
    return onnxruntime


def choose_provider(device: str, available: list[str]) -> str:
    """Returns ONNX Runtime's execution provider for a device, or raises ModelError if this build has none."""
    if device not in DEVICES:
        raise ModelError(f"unknown device {device!r}; choose from {', '.join(DEVICES)}")
    if device == "cpu":
        return "CPUExecutionProvider"
    for name, provider in GPU_PROVIDERS.items():
        if device in ("gpu", name) and provider in available:
            return provider
    raise ModelError(
        f"this build of ONNX Runtime has no provider for device {device!r}; for an NVIDIA card, run: "
        'pip uninstall -y onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"'
    )


def _name(file: Path | bytes) -> str:
    return "the network" if isinstance(file, bytes) else str(file)


def _open_session(file: Path | bytes, device: str, threads: int = 1, weights_folder: Path | None = None) -> Any:
    runtime = _onnxruntime()
    provider = choose_provider(device, runtime.get_available_providers())
    if provider == GPU_PROVIDERS["cuda"]:
        runtime.preload_dlls()  # finds the CUDA libraries that pip installed
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads  # for many pictures, one thread each is faster
    # Idle threads that spin any longer slow down a busy machine.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "10")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Without this, int8 products overflow on x86 processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if weights_folder:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(weights_folder))
    options.add_free_dimension_override_by_name("batch", 1)  # known shapes let it fuse more
    options.log_severity_level = 3
    try:
        session = runtime.InferenceSession(file, options, providers=[provider], enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ModelError(f"cannot load {_name(file)} on {device}: {error}") from error
    if provider not in session.get_providers():
        raise ModelError(f"ONNX Runtime could not start its {provider}; check the GPU's driver and libraries")
    return session


def _read_card(path: str, text: str | None, kind: str | None) -> dict[str, Any]:
    try:
        card: dict[str, Any] = json.loads(text or "")
        version, found = int(card["format"]), card["kind"]
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is an ONNX file, but not a howold model: it has no readable card") from error
    if version > FORMAT_VERSION:
        raise ModelError(f"{path} has format {version} and this howold reads up to {FORMAT_VERSION}; upgrade howold")
    if kind and found != kind:
        raise ModelError(f"{path} holds a model of kind {found!r}, where {kind!r} is needed")
    return card

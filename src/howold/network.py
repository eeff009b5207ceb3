"""An ONNX model file: a network, and the card stored in it that says how to use it."""

import json
import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howold.errors import ModelError

BUNDLED = Path(__file__).parent / "weights"
CARD_KEY = "howold"
FORMAT_VERSION = 1

GPU_PROVIDERS = {
    "cuda": "CUDAExecutionProvider",
    "migraphx": "MIGraphXExecutionProvider",
    "directml": "DmlExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
}
DEVICES = ("cpu", "gpu", *GPU_PROVIDERS)


class Network:
    """Runs a file's network on RGB bytes; scaling and normalisation are part of its graph. Thread-safe."""

    def __init__(self, path: Path, kind: str, device: str = "cpu") -> None:
        self.path, self.device = path, device
        self._session = _open_session(path, device)
        self.card = _read_card(path, self.metadata(CARD_KEY), kind)

    def __call__(self, pixels: NDArray[np.uint8], output: str = "output") -> NDArray[np.float32]:
        """That output for one picture of shape [height, width, 3]."""
        return self._session.run([output], {"pixels": pixels[None]})[0][0]

    def metadata(self, key: str) -> str | None:
        return self._session.get_modelmeta().custom_metadata_map.get(key)


@cache
def bundled(kind: str, device: str) -> Future[Network]:
    """The package's own "age" or "detector" network. It loads once, on another core, while the caller goes on."""
    _onnxruntime()
    loader = ThreadPoolExecutor(1)
    network = loader.submit(Network, BUNDLED / f"{kind}.onnx", kind, device)
    loader.shutdown(wait=False)
    return network


def _onnxruntime() -> ModuleType:
    # ONNX Runtime uploads telemetry unless this is set before its first import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for programs that imported it before us
    return onnxruntime


def choose_provider(device: str, available: list[str]) -> str:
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


def _open_session(path: Path, device: str) -> Any:
    runtime = _onnxruntime()
    provider = choose_provider(device, runtime.get_available_providers())
    if provider == GPU_PROVIDERS["cuda"]:
        runtime.preload_dlls()  # finds the CUDA libraries that pip installed
    options = runtime.SessionOptions()
    # These networks are too small to share between cores; pictures run side by side instead.
    options.intra_op_num_threads = 1
    options.add_free_dimension_override_by_name("batch", 1)  # known shapes let it fuse more
    options.log_severity_level = 3
    try:
        session = runtime.InferenceSession(path, options, providers=[provider], enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ModelError(f"cannot load {path} on {device}: {error}") from error
    if provider not in session.get_providers():
        raise ModelError(f"ONNX Runtime could not start its {provider}; check the GPU's driver and libraries")
    return session


def _read_card(path: Path, text: str | None, kind: str) -> dict[str, Any]:
    try:
        card: dict[str, Any] = json.loads(text or "")
        version, found = int(card["format"]), card["kind"]
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is an ONNX file, but not a howold model: it has no readable card") from error
    if version > FORMAT_VERSION:
        raise ModelError(f"{path} has format {version} and this howold reads up to {FORMAT_VERSION}; upgrade howold")
    if found != kind:
        raise ModelError(f"{path} holds a model of kind {found!r}, where {kind!r} is needed")
    return card

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image
from provider import Provider

import howold

# The test files share the cores already.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Some tests import these libraries before howold can turn their telemetry off.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parent.parent
HOPPER, COLLINS, ROCKET = (ROOT / "examples" / f"{name}.jpg" for name in ("grace_hopper", "eileen_collins", "rocket"))
FIVE_POINTS = [(0.3, 0.4), (0.7, 0.4), (0.5, 0.6), (0.33, 0.76), (0.67, 0.76)]
COMMAND = [sys.executable, "-m", "howold"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


def _optional_folder(variable, default):
    folder = Path(os.environ.get(variable, ROOT.parent / "shared" / default))
    if not folder.is_dir():
        pytest.skip(f"set {variable} to run this test; see docs/development.md")
    return folder


@pytest.fixture(scope="session")
def data():
    return _optional_folder("HOWOLD_DATA", "data")


@pytest.fixture(scope="session")
def checkpoints():
    return _optional_folder("HOWOLD_CHECKPOINTS", "checkpoints")


@pytest.fixture
def hopper():
    return Image.open(HOPPER).convert("RGB")


@pytest.fixture(scope="session")
def hopper_face():
    (face,) = howold.estimate(HOPPER)
    return face


@pytest.fixture(scope="session")
def sample_files(tmp_path_factory):
    """A folder with photo.jpg, photos.csv and the other files that the docs name. Copy it before writing to it."""
    from sample_files import make_sample_files

    make_sample_files(folder := tmp_path_factory.mktemp("samples"))
    return folder


@pytest.fixture
def fake_yunet(tmp_path_factory, monkeypatch):
    """Stands in for the YuNet that `open` would download. It sees one face, in the middle of every picture."""
    from test_detectors import blue_spot_yunet

    from howold.faces import loading, yunet

    def search(self, picture, workers=1):
        side = min(picture.width, picture.height) / 1.75
        box = (picture.width - side) / 2, (picture.height - side) / 2, side, side
        landmarks = [(box[0] + side * x, box[1] + side * y) for x, y in FIVE_POINTS]
        return howold.load_detector(lambda image: [howold.Detection(box, landmarks, 0.9)]).search(picture)

    file = blue_spot_yunet(tmp_path_factory.mktemp("yunet") / "yunet.onnx", 640)
    monkeypatch.setattr(loading, "_fetch_yunet", lambda: file)
    monkeypatch.setattr(yunet.YuNet, "search", search)


@pytest.fixture
def provider(monkeypatch):
    from howold.models.calls import retries

    monkeypatch.setattr(retries, "FIRST_BACKOFF", 1e-5)
    with Provider() as server:
        yield server


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


def grey(age):
    """A picture that the loopback provider reads as that age."""
    return Image.new("RGB", (32, 32), (2 * age,) * 3)


def head(size):
    """Grace Hopper's head, scaled so that her face is about `size` pixels."""
    side = round(size * 1.75)
    return Image.open(HOPPER).resize((side, side), Image.Resampling.LANCZOS, box=(86, 40, 446, 400))


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)


def python_examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)

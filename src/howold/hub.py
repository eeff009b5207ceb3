"""Weights that are too large for the package, or not ours: fetched once from the model hub, pinned and verified."""

import hashlib
import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

from howold.errors import ModelError
from howold.files import replace_together
from howold.progress import note, track

_MEGABYTE = 10**6
_MOST_FRUITLESS_TRIES = 3


@dataclass(frozen=True)
class HubFile:
    """`size` bytes from `offset` of a file on the Hugging Face Hub. `name` is what the cache calls them."""

    name: str
    repository: str
    revision: str
    file: str
    size: int
    sha256: str
    offset: int = 0

    @property
    def cached(self) -> Path:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "howold")
        return Path(os.environ.get("HOWOLD_CACHE") or home).expanduser() / self.name

    def is_at(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


# Only the vision encoder's tensors, which are a quarter of the file.
SIGLIP = HubFile(
    "siglip2-base-patch16-224.vision",
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "model.safetensors",
    size=371_536_896,
    sha256="18961e504f32bb65c0c1bb0ae3d0b23b7b2d587c733644d3df1be655b4a52fb5",
    offset=1_129_264_008,
)
YUNET = HubFile(
    "face_detection_yunet_2023mar.onnx",
    "opencv/face_detection_yunet",
    "main",
    "face_detection_yunet_2023mar.onnx",
    size=232_589,
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)


def fetch(wanted: HubFile) -> Path:
    """Returns the path of a verified copy, which is downloaded only if the cache has none.

    Raises:
        ModelError: if it cannot be had. What has arrived is kept, and the next call goes on from there.
    """
    with suppress(OSError):  # a cache that cannot be read is reported below
        if wanted.is_at(wanted.cached):
            return wanted.cached

    from http.client import HTTPException

    source = _source(wanted)
    try:
        wanted.cached.parent.mkdir(parents=True, exist_ok=True)
        with _locked(wanted):
            if not wanted.is_at(wanted.cached):  # another process may have got it meanwhile
                _check_reachable(source)
                why = "again, because the cached copy is damaged" if wanted.cached.exists() else "once"
                note(f"Getting {wanted.name} ({wanted.size / _MEGABYTE:.3g} MB) from {source}, {why}")
                _download(wanted, source)
    except (OSError, HTTPException, ValueError) as error:
        damaged = f"{wanted.cached} is damaged, and " if os.path.exists(wanted.cached) else ""  # noqa: PTH110
        advice = (
            f"The folder that HOWOLD_HUB names must hold the whole {wanted.file} of {wanted.repository}"
            if isinstance(source, Path)
            else f"Try again when online, or put {wanted.file} of {wanted.repository} in a folder and name that "
            "folder in HOWOLD_HUB"
        )
        raise ModelError(
            f"{damaged}howold cannot get {wanted.name} from {source} into {wanted.cached.parent}: {error}. {advice}"
        ) from error
    return wanted.cached


def remember(wanted: HubFile, path: Path) -> None:
    """Copies a user's file into the cache if it is the one wanted, so that it need not be named again."""
    with suppress(OSError):  # the job needs no cache, since it has the file
        if wanted.is_at(path) and not wanted.is_at(wanted.cached):
            wanted.cached.parent.mkdir(parents=True, exist_ok=True)
            replace_together({wanted.cached: path.read_bytes()})
            note(f"Kept a copy of {path} in {wanted.cached.parent}, so it need not be named again.")


def _source(wanted: HubFile) -> Path | str:
    """Returns the file in the user's folder or in Hugging Face's own cache, or else its address."""
    hub = os.environ.get("HOWOLD_HUB")
    if hub and not hub.startswith(("http://", "https://")):
        folder = Path(hub).expanduser()
        places = [folder / wanted.name, folder / wanted.repository / wanted.file, folder / wanted.file]
        return next((place for place in places if place.is_file()), places[-1])
    home = Path(os.environ.get("HF_HOME") or "~/.cache/huggingface", "hub")
    models = Path(os.environ.get("HF_HUB_CACHE") or home).expanduser()
    copy = models / f"models--{wanted.repository.replace('/', '--')}" / "snapshots" / wanted.revision / wanted.file
    server = (hub or os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    address = f"{server}/{wanted.repository}/resolve/{wanted.revision}/{wanted.file}"
    return copy if not hub and copy.is_file() else address


def _check_reachable(source: Path | str) -> None:
    if isinstance(source, Path) and not source.is_file():
        raise ValueError("there is no such file")
    if isinstance(source, str) and os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise ValueError("HF_HUB_OFFLINE is set")


@contextmanager
def _locked(wanted: HubFile) -> Iterator[None]:
    """Waits for any other thread or process that is getting the file. SQLite's lock is portable, and ends at a kill."""
    import sqlite3

    try:
        with closing(sqlite3.connect(wanted.cached.with_name(f"{wanted.name}.lock"), timeout=1)) as lock:
            for tries in count():  # short waits, so that Ctrl-C is noticed
                try:
                    lock.execute("BEGIN EXCLUSIVE")
                    break
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                        raise
                    if not tries:
                        note(f"Waiting for another job, which is getting {wanted.name}.")
            yield
    except sqlite3.Error as error:
        raise OSError(f"the folder cannot be written or locked ({error}); HOWOLD_CACHE names another") from error


def _download(wanted: HubFile, source: Path | str) -> None:
    partial = wanted.cached.with_name(f"{wanted.name}.partial")
    # An earlier download may have left wrong bytes, so a resumed one that does not verify is started again.
    for _ in range(1 + partial.exists()):
        with partial.open("ab") as file:
            done = file.tell()
            for chunk in track(_chunks(wanted, source, done), math.ceil((wanted.size - done) / _MEGABYTE), "MB"):
                file.write(chunk)
        if wanted.is_at(partial):
            partial.replace(wanted.cached)
            return
        partial.unlink()
    raise ValueError(f"it is not the file that this version was made with, whose SHA-256 is {wanted.sha256}")


def _chunks(wanted: HubFile, source: Path | str, done: int) -> Iterator[bytes]:
    """Yields the bytes after the first `done`. A broken connection is made again from where it broke."""
    from http.client import HTTPException
    from ssl import SSLError
    from urllib.error import URLError

    fruitless = 0
    while done < wanted.size:
        try:
            with _open(wanted, source, done) as stream:
                while done < wanted.size:
                    if not (chunk := stream.read(min(_MEGABYTE, wanted.size - done))):
                        raise ConnectionError("it ends early")
                    done, fruitless = done + len(chunk), 0
                    yield chunk
        except (ConnectionError, TimeoutError, SSLError, HTTPException, URLError) as error:
            if (fruitless := fruitless + 1) == _MOST_FRUITLESS_TRIES or getattr(error, "code", 500) < 500:
                raise


def _open(wanted: HubFile, source: Path | str, done: int) -> IO[bytes]:
    from urllib.request import Request, urlopen

    if isinstance(source, Path):
        file = source.open("rb")
        file.seek(done + (0 if source.stat().st_size == wanted.size else wanted.offset))  # another machine's cache
        return file
    start, timeout = wanted.offset + done, float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", 30))
    headers = {"Range": f"bytes={start}-{wanted.offset + wanted.size - 1}", "User-Agent": "howold"}
    response = urlopen(Request(source, headers=headers), timeout=timeout)
    if response.status != 206:  # a plain file server ignores the range
        for skipped in range(0, start, _MEGABYTE):
            response.read(min(_MEGABYTE, start - skipped))
    return response

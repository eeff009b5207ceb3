"""Writing files so that nothing is lost: an output replaces its predecessor only when it is whole, and is our own."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from howold.errors import HowoldError

_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
_PROBE_BYTES = 2**20


class Draft:
    """A new file beside `target`, which no other job shares. If `target` is a link, it stands for the linked file."""

    def __init__(self, target: Path, *, keep_suffix: bool = False) -> None:
        self._target = Path(os.path.realpath(target)) if target.is_symlink() else target
        self._state_at_start = _state(self._target)
        stem, suffix = self._target.stem, self._target.suffix
        name = f"{stem}.partial{suffix}" if keep_suffix else f"{stem}{suffix}.partial"
        self.path = reserve_near(self._target.with_name(name))
        self._copy_permissions()  # before anything private is written

    @property
    def overtaken(self) -> bool:
        """Whether someone has written the target since this draft was begun."""
        return _state(self._target) != self._state_at_start

    def commit(self) -> None:
        with self.path.open("rb+") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only now
        self._copy_permissions()
        self.path.replace(self._target)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def _copy_permissions(self) -> None:
        with suppress(OSError):  # there may be no predecessor, and not every file system has permissions
            shutil.copymode(self._target, self.path)
            if hasattr(os, "chown"):
                old = self._target.stat()
                os.chown(self.path, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` only if all goes well."""
    with naming(path):
        draft = Draft(path)
        try:
            yield draft.path
            draft.commit()
        except (OSError, HowoldError):
            raise
        except Exception:
            # PyTorch and safetensors hide a full disk behind errors of their own; another write reveals it.
            with draft.path.open("ab") as file:
                file.write(bytes(_PROBE_BYTES))
            raise
        finally:
            draft.discard()


def replace_together(files: Mapping[Path, bytes]) -> None:
    """Replaces none of them until all are written, and then each in the order given."""
    with ExitStack() as drafts:
        for path, content in reversed(list(files.items())):
            drafts.enter_context(replacing(path)).write_bytes(content)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds the file's name to a failed write, which the system reports without one."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


def reserve_near(path: Path) -> Path:
    """Makes an empty file at `path` or, if that is taken, at name-2, name-3 and so on. Returns which."""
    candidate, number = path, 1
    while True:
        try:
            candidate.touch(exist_ok=False)
        except FileExistsError:
            number += 1
            candidate = path.with_stem(f"{path.stem}-{number}")
        else:
            return candidate


def is_stream(path: Path) -> bool:
    """Returns whether it is a pipe, a device or a name such as /dev/stdout, which must never be replaced."""
    return path.exists() and not path.is_dir() and (not path.is_file() or path.parent in _DESCRIPTOR_FOLDERS)


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def check_replaceable(path: Path, is_ours: Callable[[Path], bool], kind: str) -> None:
    """Raises unless `path` is free or `is_ours`, and writable. `kind` names ours, such as "a howold model"."""
    if path.exists() and not path.is_file():
        raise HowoldError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not a regular file'}")
    if has_content(path) and not is_ours(path):
        raise HowoldError(f"will not replace {path}, which is not {kind}; choose another name, or move that file")
    if path.exists() and not os.access(path, os.W_OK):
        raise HowoldError(f"cannot write {path}: it is read-only")
    if (folder := Path(os.path.realpath(path)).parent).exists() and not os.access(folder, os.W_OK):
        raise HowoldError(f"cannot write {path}: the folder {folder} is read-only")


def _state(path: Path) -> tuple[int, ...] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None

"""Reading a JPEG's header past Pillow's limit on pixels, which phones exceed, while it holds for all else.

Pillow's only setting is for the whole program, whose other pictures are not ours to leave unguarded.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from PIL import Image

_waived = ContextVar("waived", default=False)
_pillows_check = Image._decompression_bomb_check


@contextmanager
def guard_waived(is_waived: bool) -> Iterator[None]:
    """For this thread alone. The caller checks the size itself."""
    token = _waived.set(is_waived)
    try:
        yield
    finally:
        _waived.reset(token)


def _check(*arguments: Any, **options: Any) -> None:
    if not _waived.get():
        _pillows_check(*arguments, **options)


Image._decompression_bomb_check = _check

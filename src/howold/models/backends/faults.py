"""What a server's error means: stop the run, try again, or give up on this picture."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from howold.errors import StoppedError
from howold.models.backend import CallError, NotFoundError, PassingError

_SPENT = re.compile(r"insufficient_quota|credit_balance|spend_limit|usage[ _]limit|credit balance")
_FILTERED = re.compile(r"content_policy|content_filter")
_BAD_PARAMETER = re.compile(
    r"un(supported|known|recognized)[ _](parameter|value|request argument)|invalid_value.*detail"
)
_LONGEST_MESSAGE = 400


class BlockedError(CallError):
    """The provider's filter will not pass this picture, so asking again is no use."""


def fault(status: int, body: Any, headers: Mapping[str, str] | None = None) -> CallError | StoppedError:
    error = body[0] if isinstance(body, list) and body else body  # Gemini sends a list
    while isinstance(error, dict) and error.get("error"):
        error = error["error"]
    words = error.get("message", error) if isinstance(error, dict) else error
    message = f"HTTP {status}: {' '.join(str(words).split())[:_LONGEST_MESSAGE]}"
    everything, wait = str(body).lower(), _retry_after(headers or {})

    moderated = status == 403 and isinstance(error, dict) and "reasons" in (error.get("metadata") or {})  # OpenRouter
    if moderated or (status == 400 and _FILTERED.search(everything)):
        return BlockedError(message)
    if status in (400, 429) and _SPENT.search(everything):
        return StoppedError(f"the quota or credit is spent ({message})")
    if "mmproj" in everything:  # llama.cpp was started without its vision projector
        return StoppedError(message)
    if status in (408, 409, 429) or status >= 500 or (status == 402 and wait is not None):
        return PassingError(message, wait)
    if status == 413 or (status in (400, 415, 422) and "image" in everything and not _BAD_PARAMETER.search(everything)):
        return CallError(message)
    if status == 404:
        return NotFoundError(message)
    return StoppedError(f"the key was not accepted ({message})" if status == 401 else message)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    text = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(text) if text[:1].isdigit() else parsedate_to_datetime(text).timestamp() - time.time())
    return None

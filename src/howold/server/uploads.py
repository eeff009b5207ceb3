"""Reading a multipart form into memory, never onto disk, within limits of size and time."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from contextlib import ExitStack, aclosing, asynccontextmanager

from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from howold.server.limits import MEGA, Limits
from howold.server.refusals import busy

Files = dict[str, list[UploadFile]]

_SLOWEST_BYTES_A_SECOND = 10_000
_HANG_UP = {"Connection": "close"}  # otherwise the rest of the upload is read and thrown away


class _MemoryParser(MultiPartParser):
    spool_max_size = 0  # never
    _ended = False

    def on_end(self) -> None:
        self._ended = True

    async def parse(self) -> FormData:
        form = await super().parse()
        if not self._ended:  # Starlette would drop the last picture without a word
            raise MultiPartException("it is cut off")
        return form


class Uploads:
    """A request is charged for the bytes that have come, so a slow one takes no room from the others."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._room = limits.upload_bytes * limits.uploads_held

    @asynccontextmanager
    async def read(self, request: Request, fields: Collection[str], most_each: int) -> AsyncIterator[Files]:
        """From one to `most_each` files for each of `fields`, held until the block ends."""
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            example = " ".join(f"-F {field}=@photo.jpg" for field in fields)
            raise HTTPException(415, f"send multipart/form-data, as curl does with {example}")
        self._check_size(int(request.headers.get("content-length", 0)))
        taken = 0

        def charge(size: int) -> None:
            nonlocal taken
            self._check_size(taken + size)
            if size > self._room:
                raise busy()
            taken += size
            self._room -= size

        try:
            with ExitStack() as held:
                form = await self._parse(request, charge)
                for _, value in form.multi_items():
                    if isinstance(value, UploadFile):
                        held.enter_context(value.file)
                yield _files(form, fields, most_each)
        finally:
            self._room += taken

    async def _parse(self, request: Request, charge: Callable[[int], None]) -> FormData:
        patience, now = self._limits.upload_patience, asyncio.get_running_loop().time

        async def chunks(timeout: asyncio.Timeout) -> AsyncGenerator[bytes, None]:
            async for chunk in request.stream():
                charge(len(chunk))
                # Bytes buy time, but none can be saved up for a long stall.
                earned = (timeout.when() or 0) + len(chunk) / _SLOWEST_BYTES_A_SECOND
                timeout.reschedule(min(earned, now() + patience))
                yield chunk

        try:
            async with asyncio.timeout(patience) as timeout, aclosing(chunks(timeout)) as stream:
                return await _MemoryParser(request.headers, stream).parse()
        except TimeoutError:
            raise HTTPException(408, "the upload stalled or is too slow", _HANG_UP) from None
        except MultiPartException as error:
            raise HTTPException(400, f"the form cannot be read: {error.message}") from None

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.upload_bytes):
            raise HTTPException(413, f"the upload is over the limit of {most / MEGA:g} MB", _HANG_UP)


def _files(form: FormData, fields: Collection[str], most_each: int) -> Files:
    files: Files = {field: [] for field in fields}
    for field, value in form.multi_items():
        if field not in files:  # ignoring `over` here would drop an age check without a word
            cause = f"the form takes only {' and '.join(fields)}, not {field[:40]!r}; options go in the query string"
            raise HTTPException(422, cause)
        if not isinstance(value, UploadFile):
            raise HTTPException(422, f"{field} must be a file, not text; with curl, write -F {field}=@photo.jpg")
        files[field].append(value)
    for field, found in files.items():
        if not found:
            raise HTTPException(422, f"the form lacks a picture named {field}")
        if len(found) > most_each:
            raise HTTPException(422, f"the form has {len(found)} pictures named {field}; the limit is {most_each}")
    return files

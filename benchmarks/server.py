"""`howold serve` beside the library, and under a long mix of good and bad requests."""

import asyncio
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import psutil

from benchmarks.speed import ROUNDS, phone_photos
from benchmarks.tables import table
from howold import Estimator
from howold.pipeline.rows import RowLayout

CLIENTS = 16
MIXED_REQUESTS = 5000


class Call(NamedTuple):
    request: bytes
    status: int | None = 200
    """None if the client hangs up instead of waiting."""
    faces: list[dict[str, Any]] | None = None


class Server(NamedTuple):
    process: psutil.Process
    port: int

    def send(self, calls: Iterable[Call], on_reply: Callable[[Call, int | None, bytes], None]) -> None:
        """On bare sockets with ready-made requests, since the clients share the server's cores."""
        remaining = iter(calls)

        async def client() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            for call in remaining:
                writer.write(call.request)
                status, head, body = None, b"", b""
                if call.status:
                    head = await reader.readuntil(b"\r\n\r\n")
                    status, length = int(head[9:12]), int(head.split(b"content-length: ")[1].split()[0])
                    body = await reader.readexactly(length)
                on_reply(call, status, body)
                if not status or b"connection: close" in head:
                    writer.close()
                    reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            writer.close()

        async def clients() -> None:
            await asyncio.gather(*(client() for _ in range(CLIENTS)))

        asyncio.run(clients())


@contextmanager
def running_server() -> Iterator[Server]:
    command = [sys.executable, "-m", "howold", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = re.search(r"127\.0\.0\.1:(\d+)", greeting := process.stderr.readline())
            if not port:
                raise click.ClickException(greeting + process.stderr.read())
            yield Server(psutil.Process(process.pid), int(port[1]))
        finally:
            process.terminate()


def post(content: bytes, name: str = "photo.jpg", *, query: str = "", field: str = "file", length: int = 0) -> bytes:
    boundary = "0f1d5c8a7b3e4962"
    opening = f'--{boundary}\r\nContent-Disposition: form-data; name="{field}"; filename="{name}"\r\n\r\n'
    body = opening.encode() + content + f"\r\n--{boundary}--\r\n".encode()
    head = f"POST /v1/estimate{query} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n"
    return f"{head}Content-Type: multipart/form-data; boundary={boundary}\r\n\r\n".encode() + body


def race(server: Server, label: str, photos: list[bytes]) -> list[str]:
    """The two take turns, so that a slow spell of the machine hits both."""
    estimator, statuses = Estimator(), Counter()
    calls = {photo: Call(post(photo)) for photo in photos}

    def timed(process: psutil.Process, work: Callable[[], object]) -> tuple[float, float]:
        cpu, start = sum(process.cpu_times()[:2]), time.perf_counter()
        work()
        return len(photos) / (time.perf_counter() - start), (sum(process.cpu_times()[:2]) - cpu) / len(photos)

    def serve() -> None:
        server.send(map(calls.get, photos), lambda call, status, body: statuses.update([status]))

    rounds = [
        (*timed(psutil.Process(), lambda: list(estimator.stream(photos))), *timed(server.process, serve))
        for _ in range(ROUNDS)
    ]
    if set(statuses) != {200}:
        raise click.ClickException(f"not every photo was answered: {statuses}")
    library, library_cpu, served, served_cpu = map(statistics.median, zip(*rounds, strict=True))
    cpu = f"{library_cpu * 1000:.1f} ms, {served_cpu * 1000:.1f} ms"
    return [label, f"{library:.1f}", f"{served:.1f}", f"{served / library:.0%}", cpu]


def mixed(server: Server, photos: list[Path]) -> list[list[object]]:
    good = [
        Call(post(photo.read_bytes(), photo.name), 200, [row | {"file": photo.name} for row in rows if row["face"]])
        for photo, rows in zip(photos, map(RowLayout().rows, Estimator().stream(photos)), strict=True)
    ]
    photo = photos[0].read_bytes()
    size_at = photo.rindex(b"\xff\xc0") + 5  # in a JPEG's frame header
    bad = [
        Call(post(b""), 422),
        Call(post(b"not a picture"), 422),
        Call(post(photo[: len(photo) // 2]), 422),
        Call(post(photo[:size_at] + (17_000).to_bytes(2) * 2 + photo[size_at + 4 :]), 422),
        Call(post(photo, field="picture"), 422),
        Call(post(photo, query="?over=old"), 422),
        Call(post(b"", length=10**9), 413),
        Call(post(photo).replace(b"multipart/form-data", b"image/jpeg"), 415),
        Call(post(photo).replace(b"localhost", b"other.example", 1), 403),
        Call(post(photo)[:-1000], None),
        Call(post(photo), None),
    ]
    chance = random.Random(0)
    statuses, wrong, megabytes = Counter(), Counter(), []

    def check(call: Call, status: int | None, body: bytes) -> None:
        statuses[status] += 1
        wrong["status"] += status != call.status
        wrong["faces"] += status == 200 and json.loads(body)["faces"] != call.faces
        if statuses.total() % (MIXED_REQUESTS // 5) == 0:
            megabytes.append(f"{server.process.memory_info().rss / 1e6:.0f}")

    server.send((chance.choice(good if chance.random() < 0.6 else bad) for _ in range(MIXED_REQUESTS)), check)
    return [
        ["Answered", statuses[200]],
        ["Refused with a 4xx", sum(count for status, count in statuses.items() if status and 400 <= status < 500)],
        ["Abandoned by the client", statuses[None]],
        ["Failed with a 5xx", sum(count for status, count in statuses.items() if status and status >= 500)],
        ["Not the expected status", wrong["status"]],
        ["Not the library's rows for that photo", wrong["faces"]],
        ["The server's memory after each thousand", f"{', '.join(megabytes)} MB"],
    ]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    """Measure `howold serve` on DATA, which docs/benchmarks.md describes. Run nothing else meanwhile."""
    small = sorted((data / "fgnet").iterdir())
    with TemporaryDirectory() as work:
        large = [path.read_bytes() for path in phone_photos(data / "formats" / "photos", Path(work)).values()]
    with running_server() as server:
        rows = [
            race(server, "FG-NET photos", [path.read_bytes() for path in small[::2]]),
            race(server, "12-megapixel JPEGs", large * 20),
        ]
    header = ["", "`Estimator.stream`", "Server", "Share", "CPU time a photo: library, server"]
    click.echo(table(f"Photos a second, with {CLIENTS} clients", header, rows))
    with running_server() as server:
        click.echo(table(f"{MIXED_REQUESTS:,} good and bad requests", ["", ""], mixed(server, small[::4])))


if __name__ == "__main__":
    main()

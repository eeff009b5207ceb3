"""Work on all cores, in order, in bounded memory."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Enough that one slow picture does not idle the other workers.
ITEMS_AHEAD_PER_WORKER = 4
_BYTES_AHEAD_PER_WORKER = 2**26


def usable_cores() -> int:
    """Returns how many cores this process may run on, and a container's CPU quota lets it use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """Returns the lowest limit, in cores, of this process's cgroup (v1 or v2) and those above it, or infinity."""
    quotas, mount = [math.inf], root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ("cpu/{}/cpu.cfs_quota_us", "cpu/{}/cpu.cfs_period_us") if controllers else ("./{}/cpu.max",)
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # a container sees only its own folder, and "max" is no limit
                    quota, period = map(int, " ".join((mount / n.format(folder)).read_text() for n in names).split())
                    quotas += [quota / period] if quota > 0 else []
    return min(quotas)


def works_alone() -> bool:
    """Returns whether a second core is likely to be idle. A pool's thread or process has others at work beside it."""
    import multiprocessing  # slow to import, and the command never asks

    is_pooled = threading.current_thread() is not threading.main_thread() or multiprocessing.parent_process()
    return not is_pooled and usable_cores() > 1


def map_in_order(
    job: Callable[[Item], Outcome],
    items: Iterable[Item],
    workers: int | None = None,
    *,
    ahead: int = ITEMS_AHEAD_PER_WORKER,
    interrupt: Callable[[], object] = lambda: None,
    bytes_held: Callable[[Item], int] = lambda item: 0,
) -> Generator[Outcome, None, None]:
    """Like `map`, on threads: Pillow and ONNX Runtime release the GIL, and threads share one copy of the weights.

    Once a job has raised, or the caller has left, no further job starts, and `interrupt` hurries those under way.
    Fewer items are read ahead when `bytes_held` says that they are large.
    """
    workers = usable_cores() if workers is None else workers
    pending: deque[Future[Outcome]] = deque()
    sizes: deque[int] = deque()
    errors: list[Exception] = []
    held = 0

    def guarded(item: Item) -> Outcome:
        if errors:
            raise errors[0]
        try:
            return job(item)
        except Exception as error:
            errors.append(error)
            interrupt()
            raise

    pool = ThreadPoolExecutor(workers, thread_name_prefix="howold")
    try:
        for item in items:
            pending.append(pool.submit(guarded, item))
            sizes.append(bytes_held(item))
            held += sizes[-1]
            while pending and (
                pending[0].done() or len(pending) >= workers * ahead or held > workers * _BYTES_AHEAD_PER_WORKER
            ):
                yield pending[0].result()
                held -= sizes.popleft()
                pending.popleft()
        while pending:
            yield pending[0].result()
            pending.popleft()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if pending:
            interrupt()
        pool.shutdown()


def map_list(job: Callable[[Item], Outcome], items: Collection[Item], workers: int | None = None) -> list[Outcome]:
    """Starts threads only when they have something to share."""
    return list(map(job, items) if workers == 1 or len(items) < 2 else map_in_order(job, items, workers))

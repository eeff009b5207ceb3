"""Work on all cores, in order, in bounded memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Enough that one slow picture does not idle the other workers.
ITEMS_AHEAD_PER_WORKER = 4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def works_alone() -> bool:
    """Whether a second core is likely to be idle. A pool's thread or process has others at work beside it."""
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
) -> Generator[Outcome, None, None]:
    """Like `map`, on threads: Pillow and ONNX Runtime release the GIL, and threads share one copy of the weights.

    Once a job has raised, or the caller has left, no further job starts, and `interrupt` hurries those under way.
    """
    workers = usable_cores() if workers is None else workers
    pending: deque[Future[Outcome]] = deque()
    errors: list[Exception] = []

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
            while pending and (pending[0].done() or len(pending) >= workers * ahead):
                yield pending[0].result()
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

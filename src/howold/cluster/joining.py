"""Joining a cluster that is running. Nothing here can start one: Ray's start probes outside addresses."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from howold.errors import HowoldError

_CONNECT_SECONDS = 10


@contextmanager
def joined(address: str) -> Iterator[None]:
    """`address` is the head node's HOST:PORT, or `auto` for the cluster that this machine is part of."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address  # as Ray would, but before the check
    if address != "auto":
        _check_reachable(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # its core reports Ray Data's normal ways as errors
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # or `uv run` ships the working folder, photos and all
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError) as error:
        raise HowoldError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would take `local` as an order to start, and retry a wrong address for minutes."""
    if not (parts := re.fullmatch(r"\[?([\w.:-]+)\]?:(\d{1,5})", address)):
        raise HowoldError(
            f"{address!r} is not a Ray cluster's address. howold joins a running cluster and never starts one: "
            "run it on one of the cluster's nodes, with auto or the head node's HOST:PORT"
        )
    try:
        socket.create_connection((parts[1], int(parts[2])), _CONNECT_SECONDS).close()
    except (OSError, OverflowError) as error:
        raise HowoldError(f"no Ray cluster answers at {address}: {error}") from error

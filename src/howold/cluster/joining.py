"""Joining a cluster that is running. Nothing here can start one: Ray's start probes outside addresses."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.job_config import JobConfig

from howold.errors import HowoldError

_CONNECT_SECONDS = 10


class _JobConfig(JobConfig):
    """Declines what Ray adds under `uv run`, for a program that imported Ray before we could turn that off."""

    def set_runtime_env(self, runtime_env: Any, validate: bool = False) -> None:
        kept = dict(runtime_env or {})
        wanted = os.environ.get("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "").lower() in ("1", "true")
        if not wanted and re.search(r"\buv(\.exe)?'? run\b", kept.get("py_executable", "")):
            del kept["py_executable"]
            if kept.get("working_dir") == str(Path.cwd()):  # a submitted job's own folder is a URI
                del kept["working_dir"]
        super().set_runtime_env(kept, validate)


@contextmanager
def joined(address: str) -> Iterator[None]:
    """`address` is the head node's HOST:PORT, or `auto` for the cluster that this machine is part of."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address  # as Ray would, but before the check
    if address != "auto":
        _check_reachable(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # its core reports Ray Data's normal ways as errors
    try:
        ray.init(address, job_config=_JobConfig(), logging_level=logging.ERROR, log_to_driver=False)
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

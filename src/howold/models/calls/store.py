"""Every raw reply, on disk before it is used, so that none is paid for twice."""

import json
import os
import sqlite3
import threading
import weakref
from typing import Any, NamedTuple

from howold.errors import ModelError, StoppedError
from howold.models.backend import Raw

FORMAT_VERSION = 2  # 1 is howold 0.1.0's, whose keys are made from other pixels
CLOCK_SLACK = 600  # seconds by which a provider's clock may be behind ours
_APPLICATION_ID = int.from_bytes(b"hOld")
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE replies (
        key TEXT PRIMARY KEY, backend TEXT NOT NULL, raw TEXT NOT NULL, seconds REAL, cost REAL NOT NULL,
        received TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
    );
    CREATE TABLE batches (
        token TEXT PRIMARY KEY, backend TEXT NOT NULL, id TEXT, started REAL NOT NULL, most_costs TEXT NOT NULL,
        collected INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE lost_calls (cost REAL NOT NULL);
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
# This lists the backends that a store has when it is first opened, which for a new store is none.
_LIST_OLD_BACKENDS = """
    CREATE TABLE IF NOT EXISTS backends_from_0_1_0 AS SELECT backend FROM replies UNION SELECT backend FROM batches
"""


class Stored(NamedTuple):
    raw: Raw
    seconds: float | None
    """None for a reply from a batch."""


class Batch(NamedTuple):
    token: str
    id: str | None
    """None until the provider has confirmed it."""
    started: float
    most_costs: dict[str, float]
    """The key of each request, with the most that it can cost."""


class Store:
    """An SQLite file or, with no path, a temporary one. Thread-safe, and held by one process at a time."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path, self._lock = os.path.realpath(path) if path else None, threading.Lock()
        try:
            self._db = sqlite3.connect(path or "", timeout=0, isolation_level=None, check_same_thread=False)
            self.close = weakref.finalize(self, self._db.close)
            self._prepare(path)
        except sqlite3.Error as error:
            busy = error.sqlite_errorname == "SQLITE_BUSY"
            raise ModelError(f"cannot use {path}: {'another run has it open' if busy else error}") from error

    def _prepare(self, path: str | os.PathLike[str] | None) -> None:
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")  # two runs at once would each pay for every reply
        owner, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and owner != _APPLICATION_ID:
            raise ModelError(f"{path} is a database, but not a howold store of replies")
        if version > FORMAT_VERSION:
            raise ModelError(
                f"{path} has format {version} and this howold reads up to {FORMAT_VERSION}; upgrade howold"
            )
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = NORMAL")  # a reply survives a kill at once, without a wait for the disk
        self._db.executescript("BEGIN EXCLUSIVE; COMMIT;" if tables else _SCHEMA)
        self._db.execute(_LIST_OLD_BACKENDS)
        self.backends_from_0_1_0 = {backend for (backend,) in self._db.execute("SELECT * FROM backends_from_0_1_0")}

    def _run(self, statement: str, *values: Any) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise StoppedError(f"the store of replies failed: {error}") from error

    def get(self, key: str) -> Stored | None:
        rows = self._run("SELECT raw, seconds FROM replies WHERE key = ?", key)
        return Stored(json.loads(rows[0][0]), rows[0][1]) if rows else None

    def put(self, key: str, backend: str, reply: Stored, cost: float) -> None:
        statement = "INSERT OR IGNORE INTO replies (key, backend, raw, seconds, cost) VALUES (?, ?, ?, ?, ?)"
        self._run(statement, key, backend, json.dumps(reply.raw), reply.seconds, cost)

    def mark_from_0_1_0(self, backend: str) -> None:
        if backend not in self.backends_from_0_1_0:
            self._run("INSERT INTO backends_from_0_1_0 VALUES (?)", backend)
            self.backends_from_0_1_0.add(backend)

    def put_lost_call(self, cost: float) -> None:
        """Counts a call that may have been billed, though no reply came."""
        self._run("INSERT INTO lost_calls VALUES (?)", cost)

    def spent(self) -> float:
        return self._run("SELECT total(cost) + (SELECT total(cost) FROM lost_calls) FROM replies")[0][0]

    def highest_cost(self, backend: str) -> float:
        return self._run("SELECT coalesce(max(cost), 0) FROM replies WHERE backend = ?", backend)[0][0]

    def open_batches(self, backend: str | None = None) -> list[Batch]:
        statement = "SELECT token, id, started, most_costs FROM batches WHERE NOT collected AND backend LIKE ?"
        return [
            Batch(token, id_, at, json.loads(costs)) for token, id_, at, costs in self._run(statement, backend or "%")
        ]

    def batch_ids(self) -> set[str]:
        return {id_ for (id_,) in self._run("SELECT id FROM batches WHERE id IS NOT NULL")}

    def save_batch(self, backend: str, batch: Batch) -> None:
        statement = "REPLACE INTO batches (token, backend, id, started, most_costs) VALUES (?, ?, ?, ?, ?)"
        self._run(statement, batch.token, backend, batch.id, batch.started, json.dumps(batch.most_costs))

    def close_batch(self, batch: Batch) -> None:
        self._run("UPDATE batches SET collected = 1, most_costs = '{}' WHERE token = ?", batch.token)

"""The rows of finished inputs, kept beside the output so that a repeated command need not judge them again."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from howold.media.inputs import Input
from howold.pipeline.rows import Row

_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS finished (digest TEXT UNIQUE, rows TEXT);
    CREATE TABLE IF NOT EXISTS drafts (name TEXT UNIQUE, call TEXT);
    COMMIT;
"""


class Journal:
    """Rows are found by a digest of the job and the input, so a change to either can never bring back stale ones.

    It only saves time. If another job holds it, or the disk is full, this job goes on without it.
    """

    def __init__(self, output: Path, job: dict[str, Any], paths: Iterable[str]) -> None:
        self._path = output.with_name(f"._{output.name}.resume")  # such a name is litter to a folder's walk
        self._job = hashlib.sha256(json.dumps(job, sort_keys=True, default=repr).encode()).hexdigest()[:32]
        call = hashlib.sha256(self._job.encode())
        for path in paths:
            call.update(ascii(path).encode())
        self._call = call.hexdigest()
        self._lock, self._database = threading.Lock(), None
        with suppress(OSError, sqlite3.Error):
            self._path.touch(0o600)
            try:
                self._database = self._connect()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    self._delete()
            except sqlite3.DatabaseError:  # it is damaged
                self._delete()
                self._database = self._connect()
        self._earlier = self._count()
        self.reused = 0

    def digest(self, item: Input) -> str | None:
        """Call it before the input is read, so that a change while it is read counts as a change."""
        with suppress(OSError, ValueError):
            return None if item.error else self._job + item.digest()
        return None

    def find(self, digest: str | None) -> list[Row] | None:
        """Returns the rows from an earlier run, if it finished that input."""
        query = "SELECT rows FROM finished WHERE digest = ? AND rowid <= ?"
        if not (self._earlier and (found := self._run(query, digest, self._earlier))):
            return None
        with self._lock:
            self.reused += 1
        return json.loads(found[0][0])

    def add(self, digest: str | None, rows: list[Row]) -> None:
        """Leaves out a failure that may pass, so that the next run tries again."""
        if digest and not any(row["status"] in ("error", "failed") for row in rows):
            self._run("INSERT OR IGNORE INTO finished VALUES (?, ?)", digest, json.dumps(rows))

    def remember_draft(self, draft: Path) -> None:
        self._run("INSERT OR REPLACE INTO drafts VALUES (?, ?)", json.dumps(str(draft.absolute())), self._call)

    def forget_draft(self, draft: Path) -> None:
        self._run("DELETE FROM drafts WHERE name = ?", json.dumps(str(draft.absolute())))

    def remove_drafts(self) -> None:
        """Deletes the partial files that stopped runs of this same call left. Call it once the output is whole."""
        for (name,) in self._run("SELECT name FROM drafts WHERE call = ?", self._call):
            Path(json.loads(name)).unlink(missing_ok=True)

    def close(self, *, finished: bool) -> None:
        if self._database:
            is_needed = not finished and self._count()
            self._database.close()
            if not is_needed:
                self._delete()

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            database.executescript(_SETUP)
        except sqlite3.Error:
            database.close()
            raise
        return database

    def _count(self) -> int:
        return sum(count or 0 for (count,) in self._run("SELECT max(rowid) FROM finished"))

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._lock, suppress(sqlite3.Error):
            return self._database.execute(query, values).fetchall() if self._database else []
        return []

    def _delete(self) -> None:
        for ending in ("", "-wal"):
            Path(f"{self._path}{ending}").unlink(missing_ok=True)

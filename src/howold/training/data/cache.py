"""The disk cache of faces, crops and features, so that a repeated or resumed run computes none of them again."""

import sqlite3
import threading
from collections.abc import Iterable
from pathlib import Path

from howold.errors import DataError


class Cache:
    """A key-value store of bytes. It is safe to share between threads and processes, and to delete."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        try:
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                (folder / ".gitignore").write_text("*\n")  # it holds faces
            self._db = sqlite3.connect(folder / "faces-1.sqlite", timeout=600, check_same_thread=False)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute("CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
        except (OSError, sqlite3.Error) as error:
            raise DataError(f"cannot use the cache in {folder}: {error}") from error

    def close(self) -> None:
        self._db.close()

    def get(self, key: str) -> bytes | None:
        with self._lock:
            row = self._db.execute("SELECT value FROM items WHERE key = ?", [key]).fetchone()
        return row and row[0]

    def put(self, items: Iterable[tuple[str, bytes]]) -> None:
        try:
            with self._lock, self._db:
                self._db.executemany("REPLACE INTO items VALUES (?, ?)", items)
        except sqlite3.Error as error:
            raise DataError(f"cannot write to the cache in {self.folder}: {error}") from error

"""Values by key in an SQLite file in the cache, which any number of threads and runs may share."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from cfxkit.errors import InputError
from cfxkit.stages import cache_folder

_WAIT_SECONDS = 120


class Store:
    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """The values of those keys that have one."""
        with self._transaction() as database:
            rows = (
                database.execute("SELECT key, value FROM entries WHERE key = ?", [key]).fetchone()
                for key in keys
            )
            return dict(filter(None, rows))

    def put(self, values: Mapping[str, bytes]) -> None:
        """On disk once this returns."""
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", values.items())

    @contextmanager
    def claim(self, key: str) -> Iterator[None]:
        """Keeps everyone else from working out the same value. The system frees a killed run's claims."""
        from filelock import FileLock

        path = self.path.with_suffix(".locks") / key
        with FileLock(path):
            yield
            # Whoever waits for the old file, or makes a new one, now finds the value.
            with suppress(OSError):
                path.unlink()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)"
                )
                yield database
        except (OSError, sqlite3.DatabaseError) as error:
            raise InputError(
                f"Cannot use the cache {self.path}: {error}. If the file is damaged, move it away; "
                "or set CFXKIT_CACHE elsewhere."
            ) from None

"""Values by key in an SQLite file in the cache, which any number of threads and runs may share."""

import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import TypeVar

from cfxkit.base.cache import cache_folder, claim
from cfxkit.base.errors import InputError

_T = TypeVar("_T")
ANSWERS = "llm"
EMBEDDINGS = "embeddings"
_WAIT_SECONDS = 120
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_TABLES = (
    "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)",
    # SQLite notices damage to its structure, but not to a value.
    "CREATE TABLE IF NOT EXISTS checksums (key TEXT PRIMARY KEY, checksum INTEGER NOT NULL)",
)
_READ = "SELECT key, value, checksum FROM entries LEFT JOIN checksums USING (key)"


class Store:
    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """The values of those keys that have an undamaged one."""
        wanted = list(keys)

        def read(database: sqlite3.Connection) -> dict[str, bytes]:
            values = {}
            for key in wanted:
                for _, value, checksum in database.execute(f"{_READ} WHERE key = ?", [key]):
                    if _is_whole(value, checksum):
                        values[key] = value
            return values

        return self._transact(read)

    def put(self, values: Mapping[str, bytes]) -> None:
        """On disk once this returns."""
        self._transact(lambda database: _write(database, values))

    def count(self) -> int:
        row = self._transact(lambda database: database.execute("SELECT count(*) FROM entries").fetchone())
        return int(row[0])

    def clear(self) -> None:
        """In place, as another run may have the file open."""
        script = "BEGIN; DELETE FROM entries; DELETE FROM checksums; COMMIT; VACUUM"
        self._transact(lambda database: database.executescript(script))

    def claim(self, key: str) -> AbstractContextManager[None]:
        """Keeps everyone else from computing the same value."""
        return claim(self.path.with_suffix(".locks") / key)

    def _transact(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                return _in_transaction(self.path, work)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode & 0xFF not in _DAMAGE:
                    raise
            with self.claim("repair"):
                with suppress(sqlite3.DatabaseError):  # another thread or run may have repaired it
                    return _in_transaction(self.path, work)
                self._repair()
            return _in_transaction(self.path, work)
        except (OSError, sqlite3.DatabaseError) as error:
            raise InputError(
                f"Cannot use the cache {self.path}: {error}. "
                "Check its permissions and the free space, or set CFXKIT_CACHE elsewhere."
            ) from None

    def _repair(self) -> None:
        """Answers may have been paid for, so the file is kept, and all that is readable stays in use."""
        aside = self.path.rename(f"{self.path}.damaged-{time.time_ns()}")
        rescued = {}
        for order in ("ASC", "DESC"):
            with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(aside)) as database:
                for key, value, checksum in database.execute(f"{_READ} ORDER BY entries.rowid {order}"):
                    if _is_whole(value, checksum):
                        rescued[key] = value
        _in_transaction(self.path, lambda database: _write(database, rescued))
        logging.getLogger("cfxkit").warning(
            "%s was damaged, and is now %s. %d entries were rescued.", self.path, aside.name, len(rescued)
        )


def _in_transaction(path: Path, work: Callable[[sqlite3.Connection], _T]) -> _T:
    with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as database, database:
        for table in _TABLES:
            database.execute(table)
        return work(database)


def _write(database: sqlite3.Connection, values: Mapping[str, bytes]) -> None:
    database.executemany("REPLACE INTO entries VALUES (?, ?)", values.items())
    database.executemany(
        "REPLACE INTO checksums VALUES (?, ?)", ((key, zlib.crc32(value)) for key, value in values.items())
    )


def _is_whole(value: object, checksum: int | None) -> bool:
    """An entry without a checksum is kept, as it may have been paid for."""
    return isinstance(value, bytes) and checksum in (None, zlib.crc32(value))

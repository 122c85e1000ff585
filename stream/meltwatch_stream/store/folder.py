"""Opening a data folder."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote

from filelock import FileLock, Timeout

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_models.registry import Registry
from meltwatch_stream.store import migrations
from meltwatch_stream.store.disk import refuse_network_drive
from meltwatch_stream.store.rows import value
from meltwatch_stream.store.transfer.checksums import SUMS

DATABASE = "meltwatch.sqlite"
MODELS = "models"
SEALED = "it is an archive, which cannot change; `meltwatch jobs restore` its job first"
_BUSY_S = 20
_JOURNAL_BYTES = 8 * 2**20
_LONGEST_RETRY_S = 0.11  # SQLite tries for a lock every 0.1 s, and keeps no queue
_OF_THE_DISK = (
    sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN,
)  # fmt: skip

Db: TypeAlias = sqlite3.Connection


class DiskError(MeltwatchError):
    """The data folder's disk is full, read-only or failing."""


class DataFolder:
    """One cell's state. Any number of processes may use it, beside at most one monitor.

    Opening brings it to the current format. An archive must keep its checksums, so it is only
    read, through an overlay of the tables that have changed since its format.
    """

    def __init__(self, path: Path | str, create: bool = False, draft: bool = False) -> None:
        """No other process opens the `draft` of an archive, so it may lie on a network drive."""
        self.path = Path(path)
        self.registry = Registry(self.path / MODELS)
        if not create and not (self.path / DATABASE).is_file():
            places = self.path, self.path.parent
            near = sorted(str(each.parent) for at in places for each in at.glob(f"*/{DATABASE}"))
            raise InputError(
                f"{self.path} is not a meltwatch data folder; start `meltwatch run`, which makes "
                "one, or name the one that it uses with --data-dir, --cell or --config"
                + (f". Nearby: {', '.join(near[:5])}" if near else "")
            )
        self._file = (self.path / DATABASE).resolve()
        self._archive: str | None = None
        self._overlay = b""
        if not (draft or (self.path / SUMS).is_file()):
            refuse_network_drive(self.path)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._open()
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot open the data folder {self.path}: {error}") from error

    def connect(self, any_thread: bool = False) -> Db:
        address = ":memory:" if self._overlay else self._archive or self._file
        db = sqlite3.connect(
            address, _BUSY_S, isolation_level=None, check_same_thread=not any_thread, uri=True
        )
        if self._overlay:  # a table's name is looked up here first, and then in the archive
            db.deserialize(self._overlay)
            db.execute("ATTACH ? AS archive", (self._archive,))
        db.row_factory = sqlite3.Row
        return db

    def reader(self, any_thread: bool = False) -> Db:
        """A connection to read with, even where the disk has no room for the journal's index."""
        db = self.connect(any_thread)
        try:
            migrations.format_of(db)
        except sqlite3.Error as error:
            db.close()
            if not _is_of_the_disk(error):
                raise
            # With an empty journal, the file alone is the whole state.
            how = "mode=ro&readonly_shm=1" if self.journal_bytes else "immutable=1"
            address = f"file:{quote(bytes(self._file))}?{how}"
            db = sqlite3.connect(
                address, _BUSY_S, isolation_level=None, check_same_thread=not any_thread, uri=True
            )
            db.row_factory = sqlite3.Row
        return db

    @property
    def journal_bytes(self) -> int:
        """The write-ahead log's size. It grows for as long as any one reading lasts."""
        with suppress(OSError):
            return Path(f"{self._file}-wal").stat().st_size
        return 0

    def reading(self) -> AbstractContextManager[Db]:
        """A connection that sees one unchanging state."""
        return self._transaction(self.reader, "BEGIN")

    def writing(self) -> AbstractContextManager[Db]:
        """A connection whose changes are all on disk when the block ends, or none are."""
        if self._archive:
            raise MeltwatchError(f"{self.path}: {SEALED}")
        return self._transaction(
            self.connect, f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}", "BEGIN IMMEDIATE"
        )

    def give_way(self) -> None:
        """Call this between the transactions of a long change, so that a monitor gets its turn."""
        if self.is_monitored:
            time.sleep(_LONGEST_RETRY_S)

    @contextmanager
    def rehearsing(self) -> Iterator[Db]:
        """A connection whose changes to the recipes, state and log go to copies in memory."""
        with self._transaction(self.reader, "PRAGMA temp_store = MEMORY", "BEGIN") as db:
            for table in ("state", "recipes", "log"):
                definition = value(db, "SELECT sql FROM sqlite_master WHERE name = ?", table)
                db.execute(definition.replace("CREATE", "CREATE TEMP", 1))
                if table != "log":
                    db.execute(f"INSERT INTO temp.{table} SELECT * FROM main.{table}")
            yield db

    @contextmanager
    def monitoring(self) -> Iterator[None]:
        """Hold the folder for this monitor."""
        remedy = "stop it, or give this one its own --cell or --data-dir"
        # While one connection stays open, closing another does not checkpoint the journal.
        with self._alone("another monitor", remedy), closing(self.connect(True)) as held:
            try:
                value(held, "SELECT count(*) FROM state")
            except sqlite3.Error as error:
                raise self._failure(error) from error
            yield

    @property
    def is_monitored(self) -> bool:
        try:
            with nullcontext() if self._archive else self._lock().acquire(timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only disk, which no monitor can hold either
            return False

    def _lock(self) -> FileLock:
        return FileLock(self.path / "monitor.lock", thread_local=False)

    def _alone(self, other: str, remedy: str) -> AbstractContextManager[object]:
        try:
            return self._lock().acquire(timeout=1)
        except Timeout:
            raise InputError(f"{other} is using {self.path}; {remedy}") from None

    @contextmanager
    def _transaction(self, connect: Callable[[], Db], *begin: str) -> Iterator[Db]:
        try:
            with closing(connect()) as db, db:
                for statement in begin:
                    db.execute(statement)
                yield db
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> MeltwatchError:
        text = f"the data folder {self.path} failed: {error}"
        if _is_of_the_disk(error):
            return DiskError(f"{text}; check that its disk has room and can be written to")
        return MeltwatchError(text)

    def _open(self) -> None:
        if (self.path / SUMS).is_file():
            # Immutable, for read-only media. SQLite refuses `as_uri` of a Windows network share.
            address = f"file:{quote(bytes(self._file))}?immutable=1"
            with closing(sqlite3.connect(address, uri=True)) as db:
                if value(db, "SELECT 1 FROM sqlite_master WHERE name GLOB 'sealed_*'"):
                    self._archive = address
        with closing(self.reader()) as db:
            found, newest = migrations.format_of(db), len(migrations.SCRIPTS)
            if found > newest:
                raise InputError(
                    f"{self.path} has format {found}, and this meltwatch reads up to {newest}; "
                    "upgrade it"
                )
            if found < newest and self._archive:
                self._overlay = migrations.migrated_tables(self._archive, found)
            elif found < newest:
                with FileLock(self.path / "set-up.lock", timeout=_BUSY_S):
                    found = migrations.format_of(db)  # another process may have been first
                    older = "a monitor of an earlier release", "stop it, and start it anew"
                    with self._alone(*older) if 0 < found < newest else nullcontext():
                        migrations.migrate(db, found)


def _is_of_the_disk(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _OF_THE_DISK


def registry_of(db: Db) -> Registry:
    """The models of the folder that `db` is open on."""
    database = value(db, "SELECT file FROM pragma_database_list WHERE file != '' ORDER BY seq DESC")
    return Registry(Path(database).with_name(MODELS))


def get_state(db: Db, key: str, default: Any = None) -> Any:
    found = value(db, "SELECT value FROM state WHERE key = ?", key)
    return default if found is None else found


def set_state(db: Db, key: str, value: str | int | None) -> None:
    db.execute("REPLACE INTO state (key, value) VALUES (?, ?)", (key, value))

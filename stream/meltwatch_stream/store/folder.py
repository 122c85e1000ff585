"""Opening a data folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_models.registry import Registry

FORMAT_VERSION = 1
DATABASE = "meltwatch.sqlite"
MODELS = "models"
_BUSY_S = 20

Db: TypeAlias = sqlite3.Connection


class DataFolder:
    """One cell's state. Any number of processes may use it, beside at most one monitor."""

    def __init__(self, path: Path | str, create: bool = False) -> None:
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
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with closing(self.connect()) as db:
                version = db.execute("PRAGMA user_version").fetchone()[0] or self._set_up(db)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot open the data folder {self.path}: {error}") from error
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {version}, and this meltwatch reads up to "
                f"{FORMAT_VERSION}; upgrade it"
            )

    def connect(self) -> Db:
        db = sqlite3.connect(self.path / DATABASE, timeout=_BUSY_S, isolation_level=None)
        db.row_factory = sqlite3.Row
        return db

    @contextmanager
    def reading(self) -> Iterator[Db]:
        """A connection that sees one unchanging state."""
        with self._transaction("BEGIN") as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[Db]:
        """A connection whose changes are all on disk when the block ends, or none are."""
        with self._transaction("BEGIN IMMEDIATE") as db:
            yield db

    @contextmanager
    def monitoring(self) -> Iterator[None]:
        """Hold the folder for this monitor."""
        lock = self._lock()
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise InputError(
                f"another monitor is using {self.path}; stop it, or give this one its own "
                "--cell or --data-dir"
            ) from None
        try:
            # While one connection stays open, closing another does not checkpoint the journal.
            with closing(self.connect()) as held:
                held.execute("SELECT count(*) FROM state").fetchall()
                yield
        finally:
            lock.release()

    @property
    def is_monitored(self) -> bool:
        try:
            with self._lock().acquire(timeout=0):
                return False
        except Timeout:
            return True

    def _lock(self) -> FileLock:
        return FileLock(self.path / "monitor.lock")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Db]:
        try:
            with closing(self.connect()) as db, db:
                db.execute(begin)
                yield db
        except sqlite3.Error as error:
            raise MeltwatchError(f"the data folder {self.path} failed: {error}") from error

    def _set_up(self, db: Db) -> int:
        with FileLock(self.path / "set-up.lock", timeout=_BUSY_S):
            if not db.execute("PRAGMA user_version").fetchone()[0]:
                schema = files(__package__).joinpath("schema.sql").read_text("utf-8")
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                db.execute("PRAGMA journal_mode = WAL")
                db.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
        return FORMAT_VERSION


def registry_of(db: Db) -> Registry:
    """The models of the folder that `db` is open on."""
    return Registry(Path(db.execute("PRAGMA database_list").fetchone()["file"]).with_name(MODELS))


def get_state(db: Db, key: str, default: Any = None) -> Any:
    row = db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
    return default if row is None else row[0]


def set_state(db: Db, key: str, value: str | int | None) -> None:
    db.execute("REPLACE INTO state VALUES (?, ?)", (key, value))

"""Taking over the data folder at a start, which a full or read-only disk must not prevent."""

import logging
from collections.abc import Callable
from contextlib import ExitStack

from meltwatch_models.errors import InputError
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.store.folder import DataFolder, Db, DiskError
from meltwatch_stream.store.recipes import Choice
from meltwatch_stream.store.writer import StoreWriter

log = logging.getLogger("meltwatch")


class StartUp:
    """What the disk refuses is left to the writer, which tries until it is taken."""

    def __init__(self, folder: DataFolder, loader: RecipeLoader, stack: ExitStack) -> None:
        self._folder, self._loader = folder, loader
        self._holding, self._holds = stack.enter_context(ExitStack()), False
        self._put_off: list[Callable[[Db], object]] = []

    def hold(self) -> None:
        self._attempt(self._hold, lambda _: self._hold())

    def choose_recipe(self) -> tuple[str, Choice]:
        def later(db: Db) -> None:
            self._loader.add_models(self._folder)
            self._loader.configure(db)

        chosen: list[tuple[str, Choice]] = []
        self._attempt(lambda: chosen.append(self._loader.open(self._folder)), later)
        return chosen[0] if chosen else self._loader.rehearse(self._folder)

    def write(self, change: Callable[[Db], object]) -> None:
        def now() -> None:
            with self._folder.writing() as db:
                change(db)

        self._attempt(now, change)

    def hand_over(self, writer: StoreWriter) -> None:
        for change in self._put_off:
            writer.submit(change)

    def _hold(self) -> None:
        if not self._holds:
            self._holding.enter_context(self._folder.monitoring())
            self._holds = True

    def _attempt(self, now: Callable[[], None], later: Callable[[Db], object]) -> None:
        if not self._put_off:
            try:
                now()
                return
            except (DiskError, OSError, InputError) as error:
                if not isinstance(error, DiskError | OSError) and not _of_a_file(error):
                    raise
                log.error("flags and alarms go out, but nothing is stored for now: %s", error)
        self._put_off.append(later)


def _of_a_file(error: InputError) -> bool:
    """Whether it only reports a file that could not be written."""
    return isinstance(error.__cause__, OSError)

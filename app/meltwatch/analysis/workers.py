"""Sharing work among cores or a cluster. Each result is a file, so that none is lost or redone."""

import threading
import warnings
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import cv2
import joblib
import numpy as np

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_models.output import whole_file
from meltwatch_training.studies.settings import Machines
from meltwatch_training.studies.tasks import Arrays

Tick: TypeAlias = Callable[[int], None]
Progress: TypeAlias = Callable[[str, int, int], None]

WORTH_PROCESSES_S = 8.0
"""Starting processes takes a second or two, which only long work wins back."""
_FRAME_S, _BYTE_S = 2e-4, 1e-9
_DONE, _FAILED = b"+", b"-"


class WorkerTask(NamedTuple):
    work: Callable[[Tick], bytes]
    """It must survive pickling. It tells its argument of each few frames that it has done."""
    frames: int
    frame_bytes: int


@dataclass
class Workers:
    folder: Path
    machines: Machines
    progress: Progress

    @property
    def cores(self) -> int:
        return self.machines.jobs or int(joblib.cpu_count())

    def run(self, step: str, tasks: Mapping[str, WorkerTask]) -> Generator[str, None, None]:
        """The tasks' names as they finish, beginning with those that an earlier run finished."""
        waiting = {name: task for name, task in tasks.items() if not self.has(name)}
        total, left = (sum(each.frames for each in some.values()) for some in (tasks, waiting))
        done, lock, stopped = total - left, threading.Lock(), threading.Event()
        step += f" (resumed with {done:,} of {total:,} done)" if done else ""

        def tick(frames: int) -> None:
            nonlocal done
            if stopped.is_set():  # a thread cannot be stopped from outside
                raise KeyboardInterrupt
            with lock:
                done += frames
                self.progress(step, done, total)

        tick(0)
        yield from (name for name in tasks if name not in waiting)
        guess_s = sum(t.frames * (_FRAME_S + _BYTE_S * t.frame_bytes) for t in waiting.values())
        is_short = guess_s < WORTH_PROCESSES_S or min(self.cores, len(waiting)) == 1
        in_threads = is_short and not self.machines.cluster
        if self.machines.cluster and waiting:
            finished = self._on_cluster(waiting)
        else:
            finished = self._on_cores(waiting, tick if in_threads else None)
        try:
            for name in finished:
                tick(0 if in_threads else tasks[name].frames)
                yield name
        finally:
            stopped.set()
            with warnings.catch_warnings(action="ignore"):  # joblib's, about cancelled tasks
                finished.close()

    def has(self, name: str) -> bool:
        with suppress(FileNotFoundError), (self.folder / name).open("rb") as file:
            return file.read(1) == _DONE
        return False

    def result(self, name: str) -> bytes:
        """`InputError` with the reason if the task failed."""
        content = (self.folder / name).read_bytes()
        if content[:1] == _FAILED:
            raise InputError(content[1:].decode())
        return content[1:]

    def forget(self, prefix: str) -> None:
        for path in self.folder.glob(f"{prefix}*"):
            path.unlink()

    def _on_cores(
        self, tasks: Mapping[str, WorkerTask], tick: Tick | None
    ) -> Generator[str, None, None]:
        """In threads if there is a `tick` to call, and else in processes."""
        parallel = joblib.Parallel(
            min(self.cores, len(tasks)) or 1,
            backend="threading" if tick else "loky",
            return_as="generator_unordered",
            batch_size=1,
        )
        calls = (
            joblib.delayed(_to_file)(tasks[name], tick or _ignore, self.folder / name)
            for name in tasks
        )
        try:
            yield from parallel(calls)
        except BrokenExecutor as error:
            raise MeltwatchError(
                "a worker process died, perhaps for lack of memory; run the same command again "
                "with a lower --jobs to resume"
            ) from error

    def _on_cluster(self, tasks: Mapping[str, WorkerTask]) -> Generator[str, None, None]:
        from meltwatch_training.studies.work import on_cluster

        with closing(on_cluster(self.machines, _to_arrays, None, tasks)) as finished:
            for name, arrays in finished:
                _save(self.folder / name, arrays["result"].tobytes())
                yield name


def _attempt(task: WorkerTask, tick: Tick) -> bytes:
    try:
        return _DONE + task.work(tick)
    except (MeltwatchError, OSError) as error:
        return _FAILED + str(error).encode(errors="replace")
    except Exception as error:  # one strange recording must not cost the others
        return _FAILED + f"{type(error).__name__}: {error}".encode(errors="replace")


def _to_file(task: WorkerTask, tick: Tick, path: Path) -> str:
    cv2.setNumThreads(1)
    _save(path, _attempt(task, tick))
    return path.name


def _to_arrays(_: None, task: WorkerTask) -> Arrays:
    return {"result": np.frombuffer(_attempt(task, _ignore), np.uint8)}


def _save(path: Path, content: bytes) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(content)


def _ignore(_: int) -> None:
    pass

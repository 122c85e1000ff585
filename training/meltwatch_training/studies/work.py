"""Running a study's tasks, and keeping each result so that no task runs twice."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor
from contextlib import closing
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from zipfile import BadZipFile

import joblib
import numpy as np

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_models.output import whole_file
from meltwatch_training.arrays import Progress
from meltwatch_training.studies.settings import Machines, StudySettings
from meltwatch_training.studies.tasks import RESUME, Arrays, Fit, Results, run_task


class Work:
    """Results lie in `out`/fits, under a name that changes with the frames and the settings."""

    def __init__(
        self,
        out: Path,
        fingerprint: str,
        settings: StudySettings,
        machines: Machines,
        progress: Progress,
    ) -> None:
        identity = [version("meltwatch"), fingerprint, settings.model_dump(mode="json")]
        self._folder = out / "fits" / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        self._machines, self._progress = machines, progress

    def run(
        self, step: str, fit: Fit, shared: object, tasks: Mapping[str, object], here: bool = False
    ) -> list[Arrays]:
        """Each task's result, in the order of `tasks`. With `here`, this process does the work."""
        results = {key: kept for key in tasks if (kept := self._load(key))}
        waiting = {key: task for key, task in tasks.items() if key not in results}
        if results:
            step += f" (resumed with {len(results)} of {len(tasks)} parts done)"
        self._progress(step, len(results), len(tasks))
        if here or not waiting:
            finished: Results = ((key, fit(shared, task)) for key, task in waiting.items())
        elif self._machines.cluster:
            finished = on_cluster(self._machines, fit, shared, waiting)
        else:
            finished = _on_cores(self._machines.jobs, fit, shared, waiting)
        with closing(finished):
            for key, arrays in finished:
                with whole_file(self._folder / f"{key}.npz") as draft, draft.open("wb") as file:
                    np.savez(file, allow_pickle=False, **arrays)
                results[key] = arrays
                self._progress(step, len(results), len(tasks))
        return [results[key] for key in tasks]

    def _load(self, key: str) -> Arrays | None:
        try:
            with (self._folder / f"{key}.npz").open("rb") as file:
                return dict(np.load(file))
        except (FileNotFoundError, EOFError, ValueError, BadZipFile):
            return None  # a damaged result is computed again


def _on_cores(jobs: int | None, fit: Fit, shared: object, tasks: Mapping[str, object]) -> Results:
    parallel = joblib.Parallel(
        min(jobs or joblib.cpu_count(), len(tasks)), return_as="generator_unordered", batch_size=1
    )
    calls = (joblib.delayed(run_task)(fit, shared, *each) for each in tasks.items())
    try:
        with warnings.catch_warnings():
            # joblib takes a worker that has loaded torch for a leak, and replaces it between tasks.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield from parallel(calls)
    except BrokenExecutor as error:
        raise MeltwatchError(
            f"a worker process died, perhaps for lack of memory (try a lower --jobs); {RESUME}"
        ) from error


def on_cluster(
    machines: Machines, fit: Fit, shared: object, tasks: Mapping[str, object]
) -> Results:
    if not find_spec("distributed"):
        raise InputError(
            "--cluster needs the `cluster` extra; install it in the meltwatch checkout with: "
            'pip install ".[cluster]"'
        )
    from meltwatch_training.studies.cluster import run_on_cluster

    return run_on_cluster(machines, fit, shared, tasks)

"""A study's tasks on a Dask cluster. All data travels through the scheduler, none by disk."""

import pickle
import time
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import dask.config
import distributed

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_training.studies.settings import Machines
from meltwatch_training.studies.tasks import RESUME, Fit, Results, run_task

_CONNECT_S = 15
_POLL_S = 1
_dask: Any = distributed  # its functions are not annotated


def run_on_cluster(
    machines: Machines, fit: Fit, shared: object, tasks: Mapping[str, object]
) -> Results:
    """Results as they finish. The scheduler gives a lost worker's tasks to the others."""
    timeout_s = min(_CONNECT_S, max(machines.patience_s, 3))
    try:
        client = _dask.Client(machines.cluster, timeout=timeout_s, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {machines.cluster} ({error}); start one with "
            "`dask scheduler`, and give its address, such as tcp://HOST:8786"
        ) from error
    with client:
        try:
            yield from _gather(client, _submit(client, fit, shared, tasks), machines.patience_s)
        except MeltwatchError:
            raise
        except Exception as error:  # a lost scheduler, or whatever a worker raised
            raise MeltwatchError(
                f"the cluster failed ({type(error).__name__}: {error}). The scheduler and every "
                f"worker need this meltwatch and its extras; {RESUME}"
            ) from error


def _submit(client: Any, fit: Fit, shared: object, tasks: Mapping[str, object]) -> set[Any]:
    # Scattered data would die with its workers. As a task, it is rebuilt from the scheduler's copy.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        data = client.submit(_unpack, pickle.dumps(shared), version("meltwatch"), pure=False)
    # Dask looks into containers among a task's arguments, so they travel as bytes too.
    parcels = [pickle.dumps((fit, key, task)) for key, task in tasks.items()]
    return set(client.map(_run, parcels, shared=data, pure=False))


def _unpack(shared: bytes, client_version: str) -> object:
    if version("meltwatch") != client_version:
        raise InputError(
            f"a worker has meltwatch {version('meltwatch')}, but this machine has "
            f"{client_version}; install the same on all"
        )
    return pickle.loads(shared)


def _run(parcel: bytes, shared: object) -> object:
    fit, key, task = pickle.loads(parcel)
    return run_task(fit, shared, key, task)


def _gather(client: Any, futures: set[Any], patience_s: float) -> Results:
    staffed_s = time.monotonic()
    while futures:
        done = {future for future in futures if future.done()}
        for future in done:
            try:
                result = future.result(_POLL_S)
            except TimeoutError:  # it was lost with its worker, and is being computed again
                continue
            futures.remove(future)
            yield result
        if client.nthreads():
            staffed_s = time.monotonic()
        elif time.monotonic() - staffed_s > patience_s:
            raise MeltwatchError(
                f"the cluster has had no workers for {patience_s:g} s; start some with "
                f"`dask worker ADDRESS`; {RESUME}"
            )
        if not done:
            time.sleep(_POLL_S / 5)

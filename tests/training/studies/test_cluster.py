"""A real Dask scheduler and real workers, all on the loopback address."""

import json
import shutil
import socket
import sys
from contextlib import ExitStack

import pytest

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_training import load_dataset
from meltwatch_training.studies import (
    AugmentSettings,
    BalanceSettings,
    Machines,
    study_augment,
    study_balance,
)
from tests.rig.commands import Running
from tests.rig.waiting import until
from tests.training.pools import pool_dataset, write_class_folders

distributed = pytest.importorskip("distributed")

SETTINGS = BalanceSettings(repeats=2, folds=2, rotation_deg=(30,))
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, contact = folder, folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", contact)
        text = until(lambda: contact.exists() and contact.read_text().strip()[-1:] == "}", 120)
        self.address = text and json.loads(contact.read_text())["address"]

    def add_worker(self, name, threads=1):
        return self._start(
            "worker", self.address, "--no-nanny", "--nthreads", threads, "--name", name
        )

    def _start(self, *arguments):
        """Dask logs a traceback when a peer is killed, so the logs are not checked."""
        running = Running(
            *arguments, *LOOPBACK, cwd=self._folder, command=[sys.executable, "-m", "dask"]
        )
        self.callback(running.kill)
        return running


@pytest.fixture
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


def test_a_worker_is_killed_and_the_results_are_those_of_local_cores(cluster, tmp_path):
    victim, _ = cluster.add_worker("victim"), cluster.add_worker("survivor", threads=2)
    frames = write_class_folders(tmp_path / "frames", ok=80, faint=15, wide=15)
    dataset, kills = load_dataset(frames), []
    local = study_balance(dataset, tmp_path / "local", SETTINGS, Machines(jobs=2))
    with distributed.Client(cluster.address, set_as_default=False) as observer:
        observer.wait_for_workers(2, timeout=120)

        def midway(step, done, total):
            if step.startswith("Running"):
                shutil.rmtree(frames, ignore_errors=True)  # no worker can read a frame from disk
                if done and not kills and any(observer.processing(["victim"]).values()):
                    victim.kill()
                    kills.append(total - done)

        machines = Machines(cluster=cluster.address)
        remote = study_balance(dataset, tmp_path / "remote", SETTINGS, machines, midway)
        assert len(observer.nthreads()) == 1
    assert kills[0] > 0
    assert remote.fits == local.fits
    pages = {(tmp_path / each / "report.html").read_bytes() for each in ("local", "remote")}
    assert len(pages) == 1


def test_networks_on_a_worker_with_several_threads_give_the_local_results(cluster, tmp_path):
    pytest.importorskip("torch")
    cluster.add_worker("only", threads=3)
    dataset, settings = pool_dataset(ok=40, wide=15), AugmentSettings(pipelines=2, steps=5)
    local = study_augment(dataset, tmp_path / "local", settings, Machines(jobs=1))
    machines = Machines(cluster=cluster.address, patience_s=120)
    assert study_augment(dataset, tmp_path / "remote", settings, machines).fits == local.fits


def test_a_cluster_without_workers_is_not_waited_for_without_end(cluster, tmp_path):
    machines = Machines(cluster=cluster.address, patience_s=0.5)
    with pytest.raises(MeltwatchError, match=r"no workers for 0.5 s.*resume"):
        study_balance(pool_dataset(ok=80, wide=20), tmp_path, SETTINGS, machines)


def test_an_address_without_a_scheduler_is_explained(tmp_path):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        machines = Machines(cluster=f"tcp://127.0.0.1:{own.getsockname()[1]}", patience_s=0.5)
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
            study_balance(pool_dataset(ok=80, wide=20), tmp_path, SETTINGS, machines)


def test_a_lost_scheduler_keeps_the_finished_fits(cluster, tmp_path):
    cluster.add_worker("only")

    def midway(step, done, total):
        if step.startswith("Running") and done == 1:
            cluster.scheduler.kill()

    machines = Machines(cluster=cluster.address, patience_s=120)
    with pytest.raises(MeltwatchError, match="run the same command again to resume"):
        study_balance(pool_dataset(ok=80, wide=20), tmp_path, SETTINGS, machines, midway)
    assert list(tmp_path.glob("fits/*/*.npz"))

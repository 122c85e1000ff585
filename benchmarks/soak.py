"""A long run on a GenTL camera, with failures of the broker, the camera and the disk on the way.

python -m benchmarks.soak DATA/ded-porosity FIRST.onnx SECOND.onnx [--minutes 30] [--every-s 40]

Models are swapped, inspections imported and archives stalled too, and the PLC changes its job
during outages. The disk is a tmpfs of the quota and 1.3 GB, so this needs Linux's `unshare`.

It prints each promise of `promises` with its figures, and exits with status 1 if one is broken.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from benchmarks.soak_evidence import Machine, Office, small_disk
from meltwatch_models.frames import read_image
from meltwatch_models.model import Model
from meltwatch_stream.clock import now_us
from meltwatch_stream.control import Control
from meltwatch_stream.recording.pixel_queue import QUEUE_BYTES
from meltwatch_stream.store.folder import DATABASE, DataFolder
from meltwatch_stream.store.job_totals import list_alarms
from meltwatch_training.data.labels import list_entries
from tests.producer import ReplayCamera
from tests.rig.commands import Running
from tests.rig.mosquitto import Mosquitto
from tests.rig.waiting import until

OUTAGE_S = 5


@dataclass
class Diary:
    """What was done to the monitor, and what could be seen of it from outside."""

    unplugged_us: list = field(default_factory=list)
    exposed: list = field(default_factory=list)
    """The camera's own count at each loss, and at the stop."""
    swaps: int = 0
    memory_mb: list = field(default_factory=list)
    status: dict = None
    received: set = None
    office: Office = None


def film(data, fps):
    """Good frames, with a defect episode of 0.15 s in every 4 s."""
    entries = list_entries(data)
    good, bad = (
        [read_image(each.path) for each in entries if (each.label == "good") == wanted]
        for wanted in (True, False)
    )
    episode = int(0.15 * fps)
    return np.stack(
        [
            *itertools.islice(itertools.cycle(good), int(4 * fps) - episode),
            *itertools.islice(itertools.cycle(bad), episode),
        ]
    )


@contextmanager
def plc(broker, path, diary):
    """A subscriber to alarms with a lasting session."""
    address = ["-h", "127.0.0.1", "-p", str(broker.port), "-t", "meltwatch/c1/alarm"]
    command = ["mosquitto_sub", *address, "-q", "1", "-c", "-i", "plc"]
    with path.open("wb") as heard, subprocess.Popen(command, stdout=heard) as listening:
        try:
            yield
            time.sleep(2)
        finally:
            listening.kill()
    alarms = map(json.loads, path.read_text().splitlines())
    diary.received = {(each["id"], each["revision"]) for each in alarms}


def upsets(camera, broker, machine, store, models, diary):
    """An endless round of ways to fail, each with its cure."""
    successors = itertools.cycle(models)

    def unplug():
        diary.unplugged_us.append(now_us())
        camera.unplug()

    def plug_in():
        diary.exposed.append(camera.sent)
        camera.plug_in()

    def swap():
        Control(store).promote(next(successors).id, now=True)
        diary.swaps += 1

    def stop_broker():
        broker.stop()
        machine.next_job()

    office = diary.office
    return itertools.cycle(
        [
            (stop_broker, broker.start),
            (office.import_inspection, lambda: None),
            (office.fill_disk, office.free_disk),
            (office.stall_archive, office.resume_archive),
            (unplug, plug_in),
            (swap, lambda: None),
            (broker.freeze, broker.thaw),
        ]
    )


def soak(arguments, store, folder):
    camera = ReplayCamera(folder / "camera", film(arguments.data, arguments.fps), fps=arguments.fps)
    models = [Model.load(path) for path in (arguments.second, arguments.first)]
    for model in models:
        store.registry.add(model)
    diary, calm_s = Diary(), arguments.every_s - OUTAGE_S
    lines = ["allow_anonymous true", "persistence true", f"persistence_location {folder}/"]
    flags = ["--model", arguments.first, "--cell", "c1", "--data-dir", store.path, "--json"]
    env = {"GENICAM_GENTL64_PATH": str(camera.folder)}
    env["MELTWATCH_RECORDING__QUOTA_GB"] = str(arguments.quota_gb)
    env["MELTWATCH_RECORDING__KEEP_DAYS"] = str(arguments.keep_minutes / 1440)
    with (
        Mosquitto(folder, *lines) as broker,
        plc(broker, folder / "alarms", diary),
        Machine(broker) as machine,
        Running("run", *flags, "--broker", broker.url, env=env) as running,
    ):
        process = psutil.Process(running.process.pid)
        diary.office = Office(store, folder, machine)
        count = int(arguments.minutes * 60 / arguments.every_s)
        until(lambda: "Data folder" in running.output, 60, "the monitor's start")
        time.sleep(calm_s)
        rounds = upsets(camera, broker, machine, store, models, diary)
        for fail, heal in itertools.islice(rounds, count):
            fail()
            time.sleep(OUTAGE_S)
            heal()
            time.sleep(calm_s)
            usage = process.memory_info()  # the producer's film is a shared mapping
            diary.memory_mb.append(round((usage.rss - usage.shared) / 2**20))
        assert running.stop() == 0
        diary.status = json.loads(running.output[running.output.index("{\n") :])
    diary.exposed.append(camera.sent)
    return diary


def promises(diary, store, fps, quota_bytes):
    """Whether each is kept, and its figures."""
    with store.reading() as db:
        alarms = list_alarms(db, 10**6)[::-1]
        logged = db.execute("SELECT sum(ok + defect + idle + unknown) FROM layers").fetchone()[0]
    frames = diary.status["frames"]
    yield (
        frames["seen"] == frames["judged"] + sum(frames["lost"].values()),
        f"each frame seen is judged or lost: {frames}",
    )
    losses = [alarm for alarm in alarms if alarm.kind == "camera"]
    alarmed = len(losses) == len(diary.unplugged_us)
    yield alarmed, f"each camera loss is one alarm: {len(losses)} for {len(diary.unplugged_us)}"
    if alarmed:
        yield from frames_counted(diary, losses, fps)
    yield logged == frames["judged"], f"each verdict is in the data folder: {logged:,}"
    stored = {(each.id, n + 1) for each in alarms for n in range(each.revision)}
    yield (
        stored and stored == diary.received,
        f"each alarm revision is stored and received: {len(stored)} and {len(diary.received)}",
    )
    largest_bytes = (store.path / DATABASE).stat().st_size  # only `--remove` shrinks it
    yield from diary.office.promises(diary.status, alarms, quota_bytes, largest_bytes)
    changes = diary.status["settings"]
    yield changes == diary.swaps, f"each model swap takes effect: {changes} of {diary.swaps}"
    yield (
        max(diary.memory_mb) - diary.memory_mb[0] <= QUEUE_BYTES / 2**20,
        f"private memory grows by no more than the queue of recordings, MB: {diary.memory_mb}",
    )


def frames_counted(diary, losses, fps):
    """Stretch by stretch, so that too many in one cannot hide too few in another.

    No one can tell when a camera went, so what was due until its alarm may be counted too.
    A count by time is rounded, which may add one frame.
    """
    seen = [*(alarm.first_seq for alarm in losses), diary.status["frames"]["seen"]]
    surplus = np.diff(seen, prepend=0) - np.diff(diary.exposed, prepend=0)
    unnoticed_us = np.subtract([alarm.first_us for alarm in losses], diary.unplugged_us)
    allowed = np.append(unnoticed_us * fps // 1e6, 0).astype(int) + 1
    yield (
        (surplus >= 0).all(),
        f"each of {diary.exposed[-1]:,} exposed frames is counted; "
        f"counted beyond them at each loss and at the stop: {surplus.tolist()}",
    )
    yield (
        (surplus <= allowed).all(),
        f"none is counted but those due before a loss was noticed: at most {allowed.tolist()}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "first", "second"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--every-s", type=float, default=40, help="from upset to upset; 15 or more")
    parser.add_argument("--fps", type=float, default=2000)
    parser.add_argument("--quota-gb", type=float, default=1)
    parser.add_argument("--keep-minutes", type=float, default=5, help="stands for keep_days")
    arguments = parser.parse_args()
    if "SOAK_HAS_OWN_MOUNTS" not in os.environ:
        again = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
        os.execvpe(again[0], again, os.environ | {"SOAK_HAS_OWN_MOUNTS": "1"})
    quota_bytes = int(arguments.quota_gb * 1e9)
    with (
        tempfile.TemporaryDirectory() as scratch,
        small_disk(Path(scratch, "disk"), quota_bytes) as disk,
    ):
        store = DataFolder(disk / "data", create=True)
        diary = soak(arguments, store, Path(scratch))
        results = list(promises(diary, store, arguments.fps, quota_bytes))
    print(f"recording: {diary.status['recording']}")
    for kept, text in results:
        print("kept:  " if kept else "BROKEN:", text)
    return 0 if all(kept for kept, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""The soak's upsets of the data folder: a full disk, inspection imports and a stalled archive."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress

from paho.mqtt.client import CallbackAPIVersion, Client

from meltwatch_stream.clock import now_us
from meltwatch_stream.store import job_totals, verdicts
from meltwatch_stream.store.archive import verify_archive
from meltwatch_stream.store.frames import RESERVE_BYTES
from meltwatch_stream.store.rows import column, value
from tests.rig.commands import Running, meltwatch
from tests.rig.waiting import until

FEED_MM_S, TRACK_MM = 10, 20
FINDINGS = 2000


@contextmanager
def small_disk(path, quota_bytes):
    """A file system in memory. The soak's own mount namespace keeps it from everyone else."""
    path.mkdir()
    size = f"size={quota_bytes + RESERVE_BYTES + 200 * 2**20}"
    subprocess.run(["mount", "-t", "tmpfs", "-o", size, "soak", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


class Machine(threading.Thread):
    """A PLC that sends its job and position 20 times a second, whether or not anyone listens."""

    def __init__(self, broker):
        super().__init__(daemon=True)
        self.jobs, self._began_s, self._done = ["job 1"], time.monotonic(), threading.Event()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(0.1, 0.1)
        self._client.connect("127.0.0.1", broker.port)

    def __enter__(self):
        self._client.loop_start()
        self.start()
        return self

    def __exit__(self, *error):
        self._done.set()
        self.join(5)
        self._client.disconnect()
        self._client.loop_stop()

    def next_job(self):
        self._began_s = time.monotonic()
        self.jobs.append(f"job {len(self.jobs) + 1}")

    def run(self):
        while not self._done.wait(0.05):
            layer, x_mm = divmod(FEED_MM_S * (time.monotonic() - self._began_s), TRACK_MM)
            x_mm = TRACK_MM - x_mm if layer % 2 else x_mm
            context = {"job": self.jobs[-1], "layer": int(layer) + 1, "x_mm": x_mm, "y_mm": 0}
            self._client.publish("meltwatch/c1/context", json.dumps(context))


class Office:
    """What people do to the data folder while the monitor runs, and what came of it."""

    def __init__(self, store, scratch, machine):
        self._store, self._scratch, self._machine = store, scratch, machine
        self._filler = store.path.with_name("filler")
        self.fills_us, self.imports, self.archives, self.stalled_journals = [], [], [], []

    def fill_disk(self):
        """The journal is emptied midway, or the monitor would write on in the room that it has."""
        began_us = now_us()
        self._take_all_room()
        with closing(self._store.connect()) as db, suppress(sqlite3.Error):
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._take_all_room()
        self.fills_us.append((began_us, now_us()))
        self._machine.next_job()

    def _take_all_room(self):
        with self._filler.open("ab", buffering=0) as filler:
            while free := shutil.disk_usage(self._filler).free:
                with suppress(OSError):  # the monitor was first
                    os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), free // 2 + 1)

    def free_disk(self):
        self._filler.unlink()

    def import_inspection(self):
        """Of the last job: all inspected, and many findings in a second after any outage."""
        job, table = self._machine.jobs[-2], self._scratch / "ct.csv"
        pores = "".join(f"{job},{9 + number / FINDINGS},pore\n" for number in range(FINDINGS))
        table.write_text(f"job,time_s,label\n{job},,inspected\n{pores}")
        done = meltwatch("label", "import", table, "--data-dir", self._store.path, "--json")
        self.imports.append(min(row["with_pixels"] for row in json.loads(done.stdout)["rows"]))

    def stall_archive(self):
        job = self._machine.jobs[-2]
        self.archives.append(out := self._scratch / "archives" / job)
        self._archiving = Running(
            "jobs", "archive", job, "--out", out, "--data-dir", self._store.path
        )
        until(lambda: any(out.parent.glob(".*.part/draft/*.sqlite")), 60, "the archive's draft")
        time.sleep(0.1)
        self._archiving.process.send_signal(signal.SIGSTOP)

    def resume_archive(self):
        self.stalled_journals.append(self._store.journal_bytes)
        with self._archiving as archiving:
            archiving.process.send_signal(signal.SIGCONT)
            assert archiving.process.wait(120) == 0

    def promises(self, status, alarms, quota_bytes, largest_bytes):
        with self._store.reading() as db:
            logged = sum(1 for _ in verdicts.read(db, status["run"], 0, 2**62))
            jobs = [job_totals.job(db, name) for name in column(db, "SELECT name FROM jobs")]
            keys = "SELECT count(*) FROM frames WHERE run = ? AND seq = ?"
            defects = [each for each in alarms if each.kind in ("defect", "novelty")]
            bare = [each for each in defects if not value(db, keys, each.run, each.first_seq)]
        yield logged == status["frames"]["judged"], f"each verdict can be read back: {logged:,}"
        judged = [each.ok + each.defect + each.idle + each.unknown for each in jobs]
        yield (
            [each.name for each in jobs] == self._machine.jobs and all(judged),
            f"each job that began during an outage is stored once, with frames: {judged}",
        )
        raised_us = [each.raised_us for each in alarms if each.kind == "storage"]
        waits_s = [
            min((round((each - full) / 1e6, 1) for each in raised_us if each > began), default=999)
            for began, full in self.fills_us
        ]
        yield max(waits_s) < 5, f"each filling disk raises an alarm; s after it is full: {waits_s}"
        dropped = status["recording"]["dropped"]
        yield dropped.get("trace"), f"the pixels that a full disk refuses are counted: {dropped}"
        yield all(self.imports), f"each imported row finds pixels, at least: {self.imports}"
        yield (
            all(map(verify_archive, self.archives)),
            f"{len(self.archives)} stalled archives are whole; the journal meanwhile, MB: "
            f"{[round(each / 1e6) for each in self.stalled_journals]}",
        )
        yield (
            largest_bytes <= quota_bytes,
            f"the database takes at most {largest_bytes / 1e6:.0f} of {quota_bytes / 1e6:.0f} MB",
        )
        yield (
            all(any(a - 2e6 < each.raised_us < b + 7e6 for a, b in self.fills_us) for each in bare),
            "each defect alarm keeps its first frame, unless the disk was full: "
            f"{len(defects) - len(bare)} of {len(defects)}",
        )

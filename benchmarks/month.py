"""A month of simulated jobs through the recorder, on a clock that skips the time between them.

python -m benchmarks.month [--seconds 60] [--side 256] [--quota-gb 0.2]

There is one job a day, with an alarm in every 4 s. Its CT result is imported 12 days later. It
prints each promise with its figures, and exits with status 1 if one is broken.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np

from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import Context, FrameMessage
from meltwatch_stream.outputs.output import Results
from meltwatch_stream.recording.recorder import Recorder
from meltwatch_stream.review.inspection import import_inspection
from meltwatch_stream.review.inspection_file import Placement
from meltwatch_stream.settings.schema import PoolSettings, RecordingSettings
from meltwatch_stream.simulator import SimSettings
from meltwatch_stream.store import frames, jobs, runs
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.log import MONITOR
from meltwatch_stream.store.retention.eviction import DAY_US
from meltwatch_stream.store.rows import column
from tests.rig.cell import sim_frames_of

ZERO_US = 1_700_000_000 * 10**6
FPS, FRAMES_PER_MM, CT_AFTER_DAYS = 100, 10, 12
ALARM_EVERY, ALARM = 400, range(200, 220)
PEAK = 207
RECIPE = Recipe("default", None, 0.5, CameraSettings(), PoolSettings(), None, None)


class Shop:
    """One cell's data folder, and what was done to it."""

    def __init__(self, path, seconds, side, **recording):
        self.folder, self.settings = DataFolder(path, create=True), RecordingSettings(**recording)
        self.length, self.now_us = seconds * FPS, ZERO_US
        self.film = sim_frames_of(SimSettings(width=side, height=side), "ok", 16)
        self.reports, self.sizes, self.findings = [], [], []

    def run_of(self, day):
        return time.strftime("%Y%m%dT%H%M%SZ-0000", time.gmtime(ZERO_US / 1e6 + day * 86_400))

    def build(self, day, in_job=True):
        """One straight track."""
        run, job = self.run_of(day), f"day {day}" if in_job else None
        self.now_us = start_us = ZERO_US + day * DAY_US
        with self.folder.writing() as db:
            runs.begin(db, run, "sim", start_us)
            runs.note_settings(db, run, 0, start_us, {"recipe": "default"}, None)
            jobs.switch(db, MONITOR, job, start_us)
        recorder = Recorder(self.settings, self.folder, run, False, lambda: self.now_us)
        recorder.upkeep.do_what_is_due()
        recorder.start()
        for first in range(0, self.length, 20):
            seqs = range(first, first + 20)
            messages = [self._message(run, job, seq, start_us) for seq in seqs]
            verdicts = Verdicts(messages=messages, at_s=[seq / FPS for seq in seqs])
            pixels = [self.film[seq % len(self.film)] for seq in seqs]
            self.now_us = messages[-1].t_us
            recorder.send(Results(pixels, verdicts, [*map(msgspec.json.encode, messages)], RECIPE))
            if first % ALARM_EVERY == ALARM.start:
                recorder.ask_for_clip(first / FPS, seqs[-1] / FPS, FPS)
            while recorder.is_behind():
                time.sleep(0.002)
        recorder.close()
        with self.folder.writing() as db:
            jobs.switch(db, MONITOR, None, self.now_us)
        self.reports.append(recorder.report())
        self.sizes.append(sum(path.stat().st_size for path in self.folder.path.iterdir()))

    def inspect(self, day):
        """The whole job was scanned, and has one pore where no alarm was."""
        table = self.folder.path.with_name(f"ct-{day}.csv")
        table.write_text(f"job,x_mm,label\nday {day},,inspected\nday {day},{3 + day % 9},pore\n")
        result = import_inspection(self.folder, table, Placement())
        self.findings.append(result.rows[1].with_pixels)
        return result

    def kept(self, day):
        with self.folder.reading() as db:
            rows = db.execute("SELECT * FROM frames WHERE run = ?", (self.run_of(day),))
            return {row["seq"]: row for row in rows}

    def _message(self, run, job, seq, start_us):
        flagged = seq % ALARM_EVERY in ALARM
        score = 0.99 if seq % ALARM_EVERY == PEAK else 0.8 if flagged else 0.1
        return FrameMessage(
            1, run, seq, start_us + seq * 10**6 // FPS, "defect" if flagged else "ok", flagged,
            score, None, "0badcafe", 0, context=Context(False, job, 1, 1, seq / FRAMES_PER_MM, 0),
        )  # fmt: skip


def month(shop, days=30):
    """Whether each promise is kept, and its figures."""
    for day in range(days):
        shop.build(day)
        if day >= CT_AFTER_DAYS:
            shop.inspect(day - CT_AFTER_DAYS)
    quota, kept = shop.settings.quota_bytes, [shop.kept(day) for day in range(days)]
    evicted = sum((Counter(each.evicted) for each in shop.reports), Counter())
    recorded = sum(each.kept for each in shop.reports) * len(frames.Packed.of(shop.film[0]).planes)
    yield (
        max(shop.sizes) <= quota < recorded,
        f"{recorded / 1e6:,.1f} MB were recorded, and the folder took at most "
        f"{max(shop.sizes) / 1e6:,.1f} of its {quota / 1e6:g} MB; evicted: {dict(evicted)}",
    )
    faults = [each for each in shop.reports if each.problem or any(each.dropped.values())]
    yield not faults, f"nothing was dropped, and no problem was reported: {faults[:1]}"
    recent = kept[-int(shop.settings.keep_days) :]
    gap_mm = max(np.diff([0, *sorted(each), shop.length]).max() for each in recent) / FRAMES_PER_MM
    yield gap_mm <= 2, f"the last {len(recent)} jobs have a frame in every {gap_mm:g} mm"
    with shop.folder.reading() as db:
        of_pores = set(column(db, "SELECT id FROM labels WHERE label = 'pore'"))
    pores = [sum(row["label_id"] in of_pores for row in each.values()) for each in kept]
    yield (
        all(shop.findings) and pores[: len(shop.findings)] == shop.findings,
        f"each pore found pixels after {CT_AFTER_DAYS} days, and keeps them: {shop.findings}",
    )
    keys = [seq for seq in range(shop.length) if seq % ALARM_EVERY in (ALARM.start, PEAK)]
    with shop.folder.reading() as db:
        exact = sum(
            seq in kept[day]
            and (frames.read(db, shop.run_of(day), seq) == shop.film[seq % len(shop.film)]).all()
            for day in range(days)
            for seq in keys
        )
    yield exact == days * len(keys), f"key frames kept exactly: {exact} of {days * len(keys)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="of each job")
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--quota-gb", type=float, default=0.2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = list(month(Shop(Path(scratch, "data"), **vars(arguments))))
    for kept, text in results:
        print("kept:  " if kept else "BROKEN:", text)
    return 0 if all(kept for kept, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())

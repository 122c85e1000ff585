"""Takes batches as the monitor does, and keeps the books."""

import time
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

VIKY = Path(distribution("genicam").locate_file("genicam/viky.cti"))
FRAMES = np.random.default_rng(0).integers(0, 4096, (7, 21, 32), dtype=np.uint16)


@dataclass
class Seen:
    seq: int
    frame: np.ndarray
    t_us: int
    camera_id: int | None
    camera_t_us: int | None


class Watch:
    def __init__(self, source):
        self.source = source
        self.seen = []
        self.lost = Counter()
        self.faults = set()
        self.batch = None

    @property
    def total(self):
        return len(self.seen) + self.lost.total()

    def take(self, limit=16, timeout_s=0.02):
        batch = self.batch = self.source.take(limit, timeout_s)
        assert len(batch.frames) == len(batch.t_us) <= limit
        self.lost.update(batch.lost)
        self.faults |= {batch.fault} - {None}
        unknown = [None] * len(batch.frames)
        ids, clock = batch.camera_ids or unknown, batch.camera_t_us or unknown
        for frame, *facts in zip(batch.frames, batch.t_us, ids, clock, strict=True):
            self.seen.append(Seen(self.total, frame.copy(), *facts))
        return batch

    def until(self, done):
        deadline = time.monotonic() + 30
        self.take()
        while not done():
            assert time.monotonic() < deadline, (self.total, self.lost, self.batch.fault)
            self.take()
        return self

    def more_frames(self, count=5):
        wanted = len(self.seen) + count
        return self.until(lambda: len(self.seen) >= wanted)

    def until_fault(self, words):
        return self.until(lambda: words in (self.batch.fault or ""))

    def for_s(self, seconds):
        end = time.monotonic() + seconds
        return self.until(lambda: time.monotonic() > end)

    def to_end(self):
        self.source.end()
        return self.until(lambda: self.batch.ended)

    def settle(self, camera):
        """Stop the camera, and check that every frame it took is here or counted in its place."""
        camera.silence()
        self.take()
        self.until(lambda: not self.batch.frames and not self.batch.lost)
        assert self.total == camera.sent
        for seen in self.seen:
            np.testing.assert_array_equal(seen.frame, FRAMES[seen.seq % len(FRAMES)])

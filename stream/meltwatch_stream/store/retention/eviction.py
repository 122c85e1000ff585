"""Making room for new pixels, by thinning, cropping and at last removing old ones."""

import shutil
from collections import Counter
from dataclasses import dataclass, field
from sqlite3 import Row
from typing import NamedTuple

from meltwatch_stream.store import frames
from meltwatch_stream.store.compression import DamagedError
from meltwatch_stream.store.folder import DataFolder, Db, get_state, set_state
from meltwatch_stream.store.frames import RESERVE_BYTES, Packed, Worth
from meltwatch_stream.store.retention.cropping import crop_to_pool
from meltwatch_stream.store.rows import value

DAY_US = 86_400 * 10**6
_FILLED = 0.98
"""Of the quota. The rest is for the journal, and for verdicts that come between two evictions."""
_PAST_HORIZON = 1000
"""Time beyond `keep_days` ages a frame this many times faster."""
_MOST_FRAMES, _MOST_CROPS = 2000, 200
"""In one transaction."""
_EVICTABLE = "(label_id IS NULL OR surplus)"
_LOST = "evidence lost until"


class Room(NamedTuple):
    """How many more bytes of pixels the quota and the disk allow."""

    in_quota: int
    on_disk: int
    over_quota: bool
    """All else takes over half of the quota. Pixels keep their half, and the folder exceeds it."""


@dataclass
class Evicted:
    freed_bytes: int = 0
    frames: Counter[str] = field(default_factory=Counter)
    """Those removed, by their reason, and those `cropped`."""
    too_early: bool = False
    """Some of the last evidence of a place went before its time."""
    exhausted: bool = False
    """Only frames that labels protect are left."""


def room(db: Db, folder: DataFolder, quota_bytes: int) -> Room:
    pages, free, size = (
        value(db, f"PRAGMA {name}") for name in ("page_count", "freelist_count", "page_size")
    )
    used = (pages - free) * size
    in_quota = max(_FILLED * quota_bytes - used, quota_bytes / 2 - get_state(db, "pixel_bytes"))
    on_disk = shutil.disk_usage(folder.path).free + free * size - RESERVE_BYTES
    crowded = used > quota_bytes and used - get_state(db, "pixel_bytes") > quota_bytes / 2
    return Room(int(in_quota), on_disk, crowded)


def horizon_days(db: Db, now_us: int) -> float | None:
    """How far back every place still has a frame. None while that holds for all of them."""
    lost_us = get_state(db, _LOST)
    return None if lost_us is None else max(0, now_us - lost_us) / DAY_US


def protected_bytes(db: Db) -> int:
    query = "SELECT sum(bytes) FROM frames WHERE label_id IS NOT NULL AND NOT surplus"
    return int(value(db, query) or 0)


def evict(db: Db, wanted_bytes: int, now_us: int, keep_days: float) -> Evicted:
    """Take from the frames that are oldest for their worth, until `wanted_bytes` are free.

    The last evidence of a place goes before `keep_days` only when nothing else can.
    """
    keep_us, done = keep_days * DAY_US, Evicted()

    def urgency(row: Row) -> tuple[bool, float]:
        age_us = now_us - row["t_us"]
        is_spare = row["worth"] < Worth.CROPPED or age_us >= keep_us
        return is_spare, (age_us + _PAST_HORIZON * max(0, age_us - keep_us)) / row["worth"]

    oldest, crops = {worth: _oldest(db, worth) for worth in Worth}, 0
    while (
        done.freed_bytes < wanted_bytes
        and done.frames.total() < _MOST_FRAMES
        and crops < _MOST_CROPS
        and (row := max(filter(None, oldest.values()), key=urgency, default=None))
    ):
        worth, in_time = Worth(row["worth"]), now_us - row["t_us"] < keep_us
        if worth is Worth.TRACE and in_time:
            _crop(db, row, done)
            crops += 1
            oldest[Worth.CROPPED] = _oldest(db, Worth.CROPPED)
        else:
            _remove(db, row, done)
            if worth in (Worth.TRACE, Worth.CROPPED):
                set_state(db, _LOST, max(row["t_us"], get_state(db, _LOST, 0)))
                done.too_early |= in_time
        oldest[worth] = _oldest(db, worth)
        if worth is Worth.RANDOM:
            _leave_sample(db, row, oldest[worth])
    done.exhausted = not any(oldest.values())
    return done


def _oldest(db: Db, worth: Worth) -> Row | None:
    query = f"""SELECT id, run, seq, t_us, reason, worth, bytes FROM frames
                INDEXED BY frames_evictable WHERE worth = ? AND {_EVICTABLE} ORDER BY id LIMIT 1"""
    row: Row | None = db.execute(query, (worth,)).fetchone()
    return row


def _remove(db: Db, row: Row, done: Evicted) -> None:
    db.execute("DELETE FROM frames WHERE id = ?", (row["id"],))
    done.freed_bytes += row["bytes"]
    done.frames[row["reason"]] += 1


def _crop(db: Db, row: Row, done: Evicted) -> None:
    try:
        planes = Packed.of(crop_to_pool(frames.read(db, row["run"], row["seq"]))).planes
    except DamagedError:
        _remove(db, row, done)
        return
    if (saved := row["bytes"] - len(planes)) < row["bytes"] / 4:  # the pool fills the frame
        db.execute("UPDATE frames SET worth = ? WHERE id = ?", (Worth.CROPPED, row["id"]))
        return
    db.execute("UPDATE pixels SET planes = ? WHERE id = ?", (planes, row["id"]))
    query = "UPDATE frames SET worth = ?, bytes = ?, cropped = 1, reason = 'trace' WHERE id = ?"
    db.execute(query, (Worth.CROPPED, len(planes), row["id"]))
    set_state(db, "pixel_bytes", get_state(db, "pixel_bytes") - saved)
    done.freed_bytes += saved
    done.frames["cropped"] += 1


def _leave_sample(db: Db, removed: Row, following: Row | None) -> None:
    """Key frames that outlast the random sample around them would make it lean toward alarms."""
    db.execute(
        f"""UPDATE frames SET reason = 'clip' WHERE worth = ? AND {_EVICTABLE}
            AND id BETWEEN ? AND ? AND reason = 'random'""",
        (Worth.KEY, removed["id"], (following or removed)["id"]),
    )

"""The labelled frames of one recipe, as training and the promotion check need them."""

import json
import math
from collections.abc import Callable, Iterator
from functools import cache
from sqlite3 import Row
from sys import intern
from typing import NamedTuple

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Size
from meltwatch_models.info import Capture
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.label_history import verdict_counts
from meltwatch_stream.store.labelling.labels import GOOD

_APART_S = 0.25
_BLOCK_S = 5
_BLOCK_FRAMES = 32


class Setup(NamedTuple):
    """How frames were taken. One model serves one set-up."""

    size: Size
    pixel_type: str
    capture_json: str
    """Without the frame rate, which does not change the picture."""

    @property
    def capture(self) -> Capture:
        return Capture.model_validate_json(self.capture_json)


class LabelledFrame(NamedTuple):
    run: str
    seq: int
    t_us: int
    label: str
    group: str
    origin: str
    reason: str
    """Why its pixels were kept."""
    mistake: bool
    representative: bool
    """It was kept whatever its score, and not labelled for being flagged."""
    finding: tuple[int, int] | None
    """Frames with the same value hold a defect between them, not each."""
    suspicion: tuple[float, float]
    """Its logged score and novelty."""
    setup: Setup
    fps: float | None
    model: str | None = None
    """The one that judged it."""


class _Settings(NamedTuple):
    recipe: str
    capture_json: str
    fps: float | None
    from_camera: bool


def labelled_frames(db: Db, recipe: str) -> Iterator[LabelledFrame]:
    """In capture order, without idle frames.

    A frame that a model could not judge may be dark or frozen, so it takes a person's label.
    Cropped frames are left out, and so is all of a finding that has one: its other frames were
    kept for their scores, and would flatter the model that gave them.
    """
    query = """SELECT DISTINCT label_set, somewhere FROM frames INDEXED BY frames_labelled
               CROSS JOIN labels ON labels.id = label_id
               WHERE label_id IS NOT NULL AND cropped AND somewhere"""
    cropped_findings = set(map(tuple, db.execute(query)))
    settings_of = settings_reader(db)
    is_representative = _sample_test(db)
    setup_of = cache(lambda height, width, *rest: Setup(Size(height, width), *rest))
    rows = db.execute(
        """SELECT frames.*, label, label_set, somewhere, first_seq, last_seq, origin,
                  height, width, type
           FROM frames INDEXED BY frames_labelled
           CROSS JOIN labels ON labels.id = label_id
           CROSS JOIN label_sets ON label_sets.id = label_set
           CROSS JOIN pixels ON pixels.id = frames.id
           WHERE label_id IS NOT NULL AND verdict != 'idle' AND NOT cropped AND undone_us IS NULL
           AND (verdict != 'unknown' OR model IS NULL OR origin = 'person')
           ORDER BY frames.run, seq"""
    )
    for row in rows:
        settings = settings_of(row["run"], row["settings"])
        if settings.recipe != recipe or (row["label_set"], row["somewhere"]) in cropped_findings:
            continue
        # A long job has a million of these, so they share their texts.
        yield LabelledFrame(
            run=intern(row["run"]),
            seq=row["seq"],
            t_us=row["t_us"],
            label=intern(row["label"]),
            group=intern(_group(row, settings)),
            origin=intern(row["origin"]),
            reason=intern(row["reason"]),
            mistake=row["verdict"] == ("defect" if row["label"] == GOOD else "ok"),
            representative=is_representative(row, settings.fps),
            finding=(row["label_set"], row["somewhere"]) if row["somewhere"] else None,
            suspicion=(row["score"] or 0, row["novelty"] or 0),
            setup=setup_of(row["height"], row["width"], row["type"], settings.capture_json),
            fps=settings.fps,
            model=row["model"] and intern(row["model"]),
        )


def settings_reader(db: Db) -> Callable[[str, int], _Settings]:
    """A look-up from a frame's `run` and `settings` number to what they stand for."""

    @cache
    def read(run: str, number: int) -> _Settings:
        row = db.execute(
            "SELECT settings, capture, source FROM run_settings JOIN runs ON id = run "
            "WHERE run = ? AND number <= ? ORDER BY number DESC",
            (run, number),
        ).fetchone()
        if row is None:  # the monitor was killed before it could note them
            return _Settings("", "{}", None, False)
        capture = Capture.model_validate_json(row["capture"] or "{}")
        return _Settings(
            json.loads(row["settings"])["recipe"],
            capture.model_dump_json(exclude={"fps"}),
            capture.fps,
            row["source"].startswith("genicam"),
        )

    return read


def of_one_setup(frames: list[LabelledFrame], recipe: str) -> list[LabelledFrame]:
    """The frames that were taken as the newest of them was."""
    if not frames:
        raise InputError(
            f"the data folder has no labelled frames with pixels for recipe {recipe}; label some "
            "with `meltwatch label`, or take a good job with `meltwatch label reference JOB`"
        )
    setup = max(frames, key=lambda each: each.t_us).setup
    return [each for each in frames if each.setup == setup]


def capture_of(frames: list[LabelledFrame]) -> Capture:
    """How the newest of these frames was taken."""
    newest = max(frames, key=lambda each: each.t_us)
    return newest.setup.capture.model_copy(update={"fps": newest.fps})


def by_finding(frames: list[LabelledFrame]) -> dict[tuple[int, int], list[LabelledFrame]]:
    findings: dict[tuple[int, int], list[LabelledFrame]] = {}
    for frame in frames:
        if frame.finding:
            findings.setdefault(frame.finding, []).append(frame)
    return findings


def one_per_finding(frames: list[LabelledFrame]) -> list[LabelledFrame]:
    """Let each finding's most suspicious frame stand for it, and leave its others out."""
    chosen = set()
    for members in by_finding(frames).values():
        middle = len(members) // 2
        nearest_first = sorted(enumerate(members), key=lambda pair: abs(pair[0] - middle))
        chosen.add(max((frame for _, frame in nearest_first), key=lambda each: each.suspicion))
    return [each for each in frames if not each.finding or each in chosen]


def _sample_test(db: Db) -> Callable[[Row, float | None], bool]:
    """Whether a frame may count toward thresholds and rates, given its camera's rate.

    Sampled frames count, unless a person labelled them as an alarm or as a mostly flagged good
    range. In a reference job or an inspected region they always do.
    """
    fields = ", ".join(f"json_extract(message, '$.{f}')" for f in ("run", "first_seq", "last_seq"))
    alarm_ends = {row[:2]: row[2] for row in db.execute(f"SELECT {fields} FROM alarms")}

    @cache
    def is_false_alarm(run: str, first_seq: int, last_seq: int) -> bool:
        counts = verdict_counts(db, run, first_seq, last_seq)
        return counts["defect"] > counts["ok"]

    @cache
    def is_whole(run: str, first_seq: int, last_seq: int) -> bool:
        query = "SELECT count(*) FROM frames WHERE run = ? AND seq BETWEEN ? AND ?"
        kept: int = db.execute(query, (run, first_seq, last_seq)).fetchone()[0]
        return kept == last_seq - first_seq + 1

    def is_in_good_region(run: str, seq: int) -> bool:
        query = """SELECT 1 FROM labels JOIN label_sets ON label_sets.id = label_set
                   WHERE run = ?1 AND last_seq >= ?2 AND first_seq <= ?2 AND label = ?3
                   AND origin != 'person' AND undone_us IS NULL"""
        return db.execute(query, (run, seq, GOOD)).fetchone() is not None

    def test(row: Row, fps: float | None) -> bool:
        span = row["run"], row["first_seq"], row["last_seq"]
        is_range = row["first_seq"] < row["last_seq"]
        drawn = (
            row["reason"] == "random"
            or (row["model"] is None and row["reason"] != "asked")
            # Where no frame of a range was passed over, evenly spaced ones are a fair sample too.
            or (is_range and row["seq"] % math.ceil(_APART_S * (fps or 1)) == 0 and is_whole(*span))
        )
        by_person = is_range and row["origin"] == "person"
        if not drawn or row["somewhere"]:
            return False
        is_alarm = row["last_seq"] <= alarm_ends.get(span[:2], -1)
        if by_person and (is_alarm or (row["label"] == GOOD and is_false_alarm(*span))):
            # In a region that is labelled anyway, leaving out the flagged would flatter the model.
            return row["reason"] == "random" and is_in_good_region(row["run"], row["seq"])
        return True

    return test


def _group(row: Row, settings: _Settings) -> str:
    """A track, or else a layer, or else some seconds: neighbouring frames are near-copies."""
    parts = [f"{name} {row[name]}" for name in ("layer", "track") if row[name] is not None]
    if parts:
        whole = f"run {row['run']}" if row["job"] is None else f"job {row['job']}"
        return ", ".join([whole, *parts])
    if settings.from_camera:
        block = row["t_us"] // (_BLOCK_S * 10**6)
    else:  # a replay's clock says nothing about the process
        block = row["seq"] // max(_BLOCK_FRAMES, round(_BLOCK_S * (settings.fps or 0)))
    return f"run {row['run']}, block {block}"

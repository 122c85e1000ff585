"""Totals by stretch, layer and score, kept up as verdicts are logged so that queries are quick."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from meltwatch_stream.measures import Series, series_of
from meltwatch_stream.messages import Context, FrameMessage
from meltwatch_stream.store import layer_measures, spans
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.rows import adding, insert

SCORE = "score"
"""Its name among the `layer_measures`."""
SCORE_BINS = 200
STRETCH_MM = 1.0
_RECORDED_US = 250_000
_NOWHERE = Context(stale=True)


class Place(NamedTuple):
    job: str | None
    layer: int | None
    track: int | None
    x_mm: float | None
    y_mm: float | None
    z_mm: float | None


def place_of(context: Context | None) -> Place:
    """Where a frame was taken. A stale position would put it in the wrong spot, so it has none."""
    known = context or _NOWHERE
    if known.stale:
        return Place(known.job, known.layer, known.track, None, None, None)
    return Place(known.job, known.layer, known.track, known.x_mm, known.y_mm, known.z_mm)


def add(db: Db, messages: Sequence[FrameMessage], after_seq: int, recorded: bool = False) -> None:
    """Count consecutive verdicts in. Any `seq` since `after_seq` that they lack was lost.

    Frames in a `recorded` time come minutes at once, so their stretches are cut by that time.
    """
    scores: Counter[tuple[str | None, str | None, int]] = Counter()
    stretches = chain.from_iterable(map(_stretches, spans.add(db, messages)))
    for frames in chain.from_iterable(map(_briefly, stretches)) if recorded else stretches:
        first, last = frames[0], frames[-1]
        place = place_of(first.context)
        verdicts = Counter(map(attrgetter("verdict"), frames))
        lost, after_seq = last.seq - after_seq - len(frames), last.seq
        counts = {name: verdicts[name] for name in ("ok", "defect", "idle", "unknown")}
        counts["lost"] = lost
        scored = np.array([frame.score for frame in frames if frame.score is not None])
        series = list(series_of(frames))
        layer_measures.add(db, place.job, place.layer, [*series, *_score_series(scored)])
        means = {name: float(f"{values.sum() / len(values):.5g}") for name, _, values in series}
        _, unit, widths = series[0] if "width" in means else (None, None, np.empty(0))
        times = {"first_us": first.t_us, "last_us": last.t_us}
        insert(
            db, "stretches", run=first.run, first_seq=first.seq, last_seq=last.seq,
            settings=first.settings, peak_score=float(scored.max()) if len(scored) else None,
            means=msgspec.json.encode(means).decode(), **times, **place._asdict(), **counts,
        )  # fmt: skip
        sums = {"width_sum": widths.sum(), "width_square_sum": np.square(widths).sum()}
        totals = {**counts, **sums, "widths": len(widths)}
        insert(
            db, "layers", f"{adding(totals)}, last_us = excluded.last_us", job=place.job,
            layer=place.layer, unit=unit, **times, **totals,
        )  # fmt: skip
        bins = np.bincount((scored * SCORE_BINS).astype(int).clip(0, SCORE_BINS - 1))
        for number in np.flatnonzero(bins).tolist():
            scores[place.job, first.model, number] += int(bins[number])
    db.executemany(
        """INSERT INTO scores (job, model, bin, frames) VALUES (?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET frames = frames + excluded.frames""",
        [(*key, frames) for key, frames in scores.items()],
    )


def add_lost(db: Db, run: str, count: int) -> None:
    """Count the frames that were lost after a run's last verdict."""
    last = "SELECT rowid, job, layer FROM stretches WHERE run = ? ORDER BY last_seq DESC LIMIT 1"
    for rowid, *place in db.execute(last, (run,)).fetchall():
        db.execute("UPDATE stretches SET lost = lost + ? WHERE rowid = ?", (count, rowid))
        layer = "SELECT max(rowid) FROM layers WHERE job IS ? AND layer IS ?"
        db.execute(f"UPDATE layers SET lost = lost + ? WHERE rowid = ({layer})", (count, *place))


def ranges_of(db: Db, job: str) -> Iterable[tuple[str, int, int, int]]:
    """Each stretch's run, first and last `seq`, and lost frames, in order."""
    query = "SELECT run, first_seq, last_seq, lost FROM stretches WHERE job = ? ORDER BY 1, 2"
    return db.execute(query, (job,))


def _stretches(messages: Sequence[FrameMessage]) -> Iterator[list[FrameMessage]]:
    # Many frames share one context, so it is looked at once for all of them.
    alike = groupby(messages, attrgetter("context", "settings"))
    keyed = ((_cell(context), settings, list(frames)) for (context, settings), frames in alike)
    for _, parts in groupby(keyed, itemgetter(0, 1)):
        yield list(chain.from_iterable(part[2] for part in parts))


def _score_series(scored: NDArray[np.float64]) -> list[Series]:
    return [Series(SCORE, "", scored)] if len(scored) else []


def _briefly(frames: list[FrameMessage]) -> Iterator[list[FrameMessage]]:
    start = 0
    while start < len(frames):
        until_us = frames[start].t_us + _RECORDED_US
        stop = max(start + 1, bisect_left(frames, until_us, start, key=attrgetter("t_us")))
        yield frames[start:stop]
        start = stop


def _cell(context: Context | None) -> tuple[object, ...]:
    place = place_of(context)
    return *place[:3], *(None if mm is None else math.floor(mm / STRETCH_MM) for mm in place[3:])

"""The review queue: the unlabelled frames that are most worth a person's look."""

import random
import zlib
from itertools import islice
from sqlite3 import Row

import numpy as np
from msgspec import Struct

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats
from meltwatch_models.model import Model
from meltwatch_models.preparation import Preparation
from meltwatch_stream.review.ordering import mix_in_sample, most_instructive
from meltwatch_stream.store import frames, job_totals, recipes
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.labelling.labelled import settings_reader

MAX_COUNT = 500

_WHY = {
    "disputed": "the shadow model disagrees",
    "flagged": "flagged",
    "uncertain": "close to the threshold",
    "novel": "unlike the training frames",
    "trace": "unlike the labelled frames",
    "asked": "unlike the labelled frames",
    "all": "unlike the labelled frames",
    "clip": "near an alarm",
    "random": "a random sample, for thresholds and rates",
}
_NEWEST = 4000
_SEARCHED = 200_000
"""How far back to look for them, past other recipes' frames."""
_PER_REASON = 150
_KNOWN = 400
_READ_PIXELS = 60_000_000


class Item(Struct, frozen=True):
    run: str
    seq: int
    t_us: int
    job: str | None
    layer: int | None
    verdict: str
    score: float | None
    reason: str
    why: str


def review_queue(
    folder: DataFolder, count: int = 20, recipe: str | None = None, job: str | None = None
) -> list[Item]:
    """Up to `count` frames of a recipe, by default the selected one, the most instructive first."""
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"the queue gives 1 to {MAX_COUNT} frames at a time, not {count}")
    with folder.reading() as db:
        name, choice = recipes.choice(db, recipe)
        if job is not None:
            job_totals.job(db, job)
        settings_of = settings_reader(db)

        def newest(reason: str | None) -> list[Row]:
            rows = frames.newest_lit(db, _SEARCHED, reason, job)
            own = (row for row in rows if settings_of(row["run"], row["settings"]).recipe == name)
            return list(islice(own, _NEWEST))

        waiting = {reason: _shuffled(newest(reason)) for reason in _WHY}
        # These are never picked for their score, or the labelled ones would be a biased sample.
        sample = waiting.pop("random")
        candidates = [row for rows in waiting.values() for row in rows[: max(_PER_REASON, count)]]
        known = newest(None)
        known = known[: _KNOWN // 2] + _shuffled(known[_KNOWN // 2 :])[: _KNOWN // 2]
        model = folder.registry.load(choice.model) if choice.model else None
        taught = _in_order(db, candidates, known, model, choice.threshold, count)
    facts = Item.__struct_fields__[:-1]
    return [
        Item(**{name: row[name] for name in facts}, why=_WHY[row["reason"]])
        for row in mix_in_sample(taught, sample, count)
    ]


def _shuffled(rows: list[Row]) -> list[Row]:
    """In an order that is unrelated to the frames, and stays as others come and go."""
    return sorted(rows, key=lambda row: zlib.crc32(f"{row['seq']} {row['run']}".encode()))


def _in_order(
    db: Db,
    candidates: list[Row],
    known: list[Row],
    model: Model | None,
    threshold: float | None,
    count: int,
) -> list[Row]:
    if not candidates:
        return []
    newest = max(candidates, key=lambda row: row["id"])
    like = frames.read(db, newest["run"], newest["seq"])
    try:
        if model:
            model.check([like])
    except InputError:
        model = None
    preparation = model.info.preparation if model else Preparation.for_sizes([like.shape], 16)
    most = max(count, _READ_PIXELS // like.size)

    def prepared(rows: list[Row], limit: int) -> tuple[list[Row], Floats]:
        fitting, images = [], [preparation.apply([])]
        for row in rows if len(rows) <= limit else random.Random(0).sample(rows, limit):
            frame = frames.read(db, row["run"], row["seq"])
            if preparation.frame_size in (None, frame.shape):
                fitting.append(row)
                images.append(preparation.apply([frame]))
        return fitting, np.concatenate(images)

    candidates, images = prepared(candidates, most)
    disputed = [place for place, row in enumerate(candidates) if row["reason"] == "disputed"]
    order = most_instructive(
        model, threshold, images, prepared(known, most // 3)[1], count, disputed
    )
    return [candidates[place] for place in order]

"""What a model scored in the past, to tell what another threshold would have flagged."""

from typing import NamedTuple

from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.summaries import SCORE_BINS

RECENT_FRAMES = 50_000
"""Examples are looked for among this many of the newest kept frames."""


class PastScores(NamedTuple):
    run: str
    seq: int
    score: float
    label: str | None


def histogram(db: Db, model: str, job: str | None = None) -> list[int]:
    """How many frames scored in each of `SCORE_BINS` equal steps from 0 to 1."""
    rows = db.execute(
        """SELECT bin, sum(frames) FROM scores
           WHERE model = :model AND (:job IS NULL OR job = :job) GROUP BY bin""",
        {"model": model, "job": job},
    )
    counts = dict(rows.fetchall())
    return [counts.get(number, 0) for number in range(SCORE_BINS)]


def labelled(db: Db, model: str, job: str | None = None) -> list[PastScores]:
    """The frames that a model scored and that have a label of their own, the newest first."""
    rows = db.execute(
        """SELECT frames.run, seq, score, label
           FROM frames INDEXED BY frames_labelled JOIN labels ON labels.id = label_id
           WHERE label_id NOT NULL AND NOT somewhere AND score NOT NULL AND model = :model
               AND (:job IS NULL OR job = :job) ORDER BY label_id DESC LIMIT :most""",
        {"model": model, "job": job, "most": RECENT_FRAMES},
    )
    return [PastScores(*row) for row in rows]


def between(db: Db, model: str, job: str | None, low: float, high: float) -> list[PastScores]:
    """The recent kept frames that scored from `low` to below `high`, the lowest first."""
    rows = db.execute(
        """SELECT frames.run, seq, score, label FROM frames LEFT JOIN labels ON labels.id = label_id
           WHERE frames.id > (SELECT max(id) FROM frames) - :most AND model = :model
               AND (:job IS NULL OR job = :job) AND score >= :low AND score < :high
           ORDER BY score""",
        {"model": model, "job": job, "most": RECENT_FRAMES, "low": low, "high": high},
    )
    return [PastScores(*row) for row in rows]

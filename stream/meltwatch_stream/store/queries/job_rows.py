"""All that is stored about each frame of a job, for taking it out."""

from collections.abc import Iterator
from sqlite3 import Row

from meltwatch_stream.store.compression import decompress
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.labelling.labels import PRECEDENCE


def logged_lines(db: Db, job: str) -> Iterator[tuple[str, bytes]]:
    """Each segment's run, and its `frame` messages as lines of JSON, in the order of logging."""
    query = "SELECT run, first_seq, lines FROM verdicts WHERE job = ? ORDER BY rowid"
    for run, first_seq, lines in db.execute(query, (job,)):
        yield run, decompress(lines, f"the verdicts of run {run} from frame {first_seq}")


def labels_over(db: Db, run: str, first_seq: int, last_seq: int) -> list[Row]:
    """The labels that stand on a range of frames, those that override others last."""
    query = f"""SELECT first_seq, last_seq, label, somewhere, origin
                FROM labels JOIN label_sets ON label_sets.id = label_set
                WHERE run = ? AND last_seq >= ? AND first_seq <= ? AND undone_us IS NULL
                ORDER BY {PRECEDENCE}"""
    return db.execute(query, (run, first_seq, last_seq)).fetchall()


def kept(db: Db, job: str) -> Iterator[Row]:
    """The job's frames whose pixels are kept, in the order of their times."""
    query = """SELECT frames.run, seq, t_us, cropped, iif(verdict = 'idle', NULL, label) AS label
               FROM frames LEFT JOIN labels ON labels.id = label_id
               WHERE job = ? ORDER BY t_us, seq"""
    return db.execute(query, (job,))

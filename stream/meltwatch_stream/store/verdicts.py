"""Every frame's verdict, as the `frame` message that was published for it."""

from collections.abc import Iterator, Sequence

import msgspec

from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.store.compression import compress, decompress
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.rows import insert, value

_decode_lines = msgspec.json.Decoder(FrameMessage).decode_lines


def append(db: Db, first: FrameMessage, last_seq: int, payloads: Sequence[bytes]) -> None:
    """Add one segment, whose frames all belong to `first`'s job."""
    lines = compress(b"\n".join(payloads))
    job = first.context.job if first.context else None
    row = {"run": first.run, "first_seq": first.seq, "last_seq": last_seq, "job": job}
    insert(db, "verdicts", **row, lines=lines)


def read(db: Db, run: str, first_seq: int, last_seq: int) -> Iterator[FrameMessage]:
    """The logged verdicts of a range of frames, in order, one segment in memory at a time."""
    segments = db.execute(
        "SELECT first_seq, lines FROM verdicts WHERE run = ? AND last_seq >= ? ORDER BY last_seq",
        (run, first_seq),
    )
    for start, lines in segments:
        if start > last_seq:
            return
        what = f"the verdicts of run {run} from frame {start}"
        for message in _decode_lines(decompress(lines, what)):
            if first_seq <= message.seq <= last_seq:
                yield message


def signals_of(db: Db, run: str, seqs: Sequence[int]) -> dict[int, dict[str, float]]:
    """The signals of these ascending frames, of which only their own lines are decoded."""
    found, lines, covered = {}, b"", -1
    query = "SELECT * FROM verdicts WHERE run = ? AND last_seq >= ? ORDER BY last_seq LIMIT 1"
    for seq in seqs:
        if seq > covered:
            if (segment := db.execute(query, (run, seq)).fetchone()) is None:
                break
            what = f"the verdicts of run {run} from frame {segment['first_seq']}"
            covered, lines = segment["last_seq"], decompress(segment["lines"], what) + b"\n"
        if (at := lines.find(b'"seq":%d,"t_us":' % seq)) >= 0:
            (frame,) = _decode_lines(lines[lines.rfind(b"\n", 0, at) + 1 : lines.find(b"\n", at)])
            if frame.context and frame.context.signals:
                found[frame.seq] = frame.context.signals
    return found


def last_seq(db: Db, run: str) -> int | None:
    """The last frame of a run that has been logged."""
    found: int | None = value(db, "SELECT max(last_seq) FROM verdicts WHERE run = ?", run)
    return found

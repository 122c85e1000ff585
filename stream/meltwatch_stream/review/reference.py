"""Day one: a whole job as the example of what good looks like."""

from msgspec import Struct

from meltwatch_models.errors import InputError
from meltwatch_stream.review.fetching import fetch_frames
from meltwatch_stream.store import job_totals, log, summaries
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labels import GOOD, Label


class Reference(Struct, frozen=True):
    number: int
    """The label set, for undoing it."""
    job: str
    with_pixels: int
    flagged: int
    is_open: bool

    def __str__(self) -> str:
        text = (
            f"label set {self.number}: job {self.job}{' so far' if self.is_open else ''} is the "
            f"good reference, with the pixels of {self.with_pixels} frames"
        )
        if self.flagged:
            text += f"; its {self.flagged} flags are false alarms, unless labelled otherwise"
        return text


def label_reference_job(folder: DataFolder, job: str, actor: log.Actor | None = None) -> Reference:
    """Label every frame of a job good. Other labels, earlier or later, override that."""
    with folder.reading() as db:
        totals, ranges = job_totals.job(db, job), _ranges(db, job)
    if not totals.ok + totals.defect + totals.unknown:
        raise InputError(
            f"no pool was seen during job {job}; record one while `meltwatch run` is running and "
            "the laser is on"
        )
    fetch_frames(folder, ranges)
    with folder.writing() as db:
        note = f"job {job} is good"
        number = labels.add(db, actor or log.Actor.local(), "reference job", note, ranges)
        if not (with_pixels := labels.count_lit(db, number)):
            raise InputError(
                f"job {job} has no unlabelled frames whose pixels are kept, so nothing could be "
                "learned from it; choose a more recent job"
            )
    return Reference(number, job, with_pixels, totals.defect, totals.ended_us is None)


def _ranges(db: Db, job: str) -> list[Label]:
    ranges: list[Label] = []
    for run, first, last, lost in summaries.ranges_of(db, job):
        if ranges and ranges[-1].run == run and first <= ranges[-1].last_seq + lost + 1:
            ranges[-1] = ranges[-1]._replace(last_seq=last)
        else:
            ranges.append(Label(run, first, last, GOOD))
    return ranges

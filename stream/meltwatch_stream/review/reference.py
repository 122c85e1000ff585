"""Day one: a whole job as the example of what good looks like."""

from msgspec import Struct
from msgspec.structs import replace

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.control import Control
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
    bands: list[str] = []
    """The signals whose bands were learned from it."""
    no_bands: str | None = None
    """Why its signals gave none."""

    def __str__(self) -> str:
        text = (
            f"label set {self.number}: job {self.job}{' so far' if self.is_open else ''} is the "
            f"good reference, with the pixels of {self.with_pixels} frames"
        )
        if self.flagged:
            text += f"; its {self.flagged} flags are false alarms, unless labelled otherwise"
        if self.bands:
            text += f"; {', '.join(self.bands)} now raise an alarm outside what it showed"
        return f"{text}; no band was learned: {self.no_bands}" if self.no_bands else text


def label_reference_job(folder: DataFolder, job: str, actor: log.Actor | None = None) -> Reference:
    """Label a job's frames good, unless other labels differ, and learn its signals' bands."""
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
        if labels.is_settled(db) and not labels.count_lit(db, number):
            raise InputError(
                f"job {job} has no unlabelled frames whose pixels are kept, so nothing could be "
                "learned from it; choose a more recent job"
            )
    labels.settle(folder)
    with folder.reading() as db:
        with_pixels = labels.count_lit(db, number)
    done = Reference(number, job, with_pixels, totals.defect, totals.ended_us is None)
    try:
        return replace(done, bands=Control(folder, actor).widen_signal_bands(job))
    except MeltwatchError as error:  # the labels stand all the same
        return replace(done, no_bands=str(error))


def _ranges(db: Db, job: str) -> list[Label]:
    ranges: list[Label] = []
    for run, first, last, lost in summaries.ranges_of(db, job):
        if ranges and ranges[-1].run == run and first <= ranges[-1].last_seq + lost + 1:
            ranges[-1] = ranges[-1]._replace(last_seq=last)
        else:
            ranges.append(Label(run, first, last, GOOD))
    return ranges

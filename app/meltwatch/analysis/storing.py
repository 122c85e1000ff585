"""Making a job of a recording's judged parts: its verdicts, findings, alarms and kept frames."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from meltwatch.analysis import findings
from meltwatch.analysis.parts import JudgedPart, Stretch, sample_of
from meltwatch.analysis.planning import Opened, storable
from meltwatch.analysis.results import JudgedBy, RecordingFinding, RecordingResult
from meltwatch.analysis.usual import Brightness, Usual
from meltwatch_models.errors import InputError
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.messages import Alarm, FrameMessage
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.replay import cropped
from meltwatch_stream.store import alarms, frames, jobs, recordings, runs, summaries, verdicts
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.frames import Packed, Reason
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.recordings import KnownRecording

TIMELINE_STEPS = 600
_PICTURE_BYTES, _CLIP_BYTES = 256 * 2**20, 16 * 2**20
_CLIP_FRAMES, _CLIP_MARGIN = 12, 2
_encode = msgspec.json.Encoder().encode_lines


class MeasuredReference(NamedTuple):
    usual: Usual
    picture: Packed | None


@dataclasses.dataclass(frozen=True)
class Judged:
    """A recording whose parts are all judged. They are read one at a time."""

    opened: Opened
    known: KnownRecording
    basis: str
    recipe: Recipe
    judged_by: JudgedBy
    reference: MeasuredReference | None = None
    parts: Callable[[], Iterator[JudgedPart]] = lambda: iter(())
    problem: str | None = None

    def batches(self) -> Iterator[list[FrameMessage]]:
        return chain.from_iterable(part.messages() for part in self.parts())


def store(folder: DataFolder, judged: Judged, settings: Settings) -> RecordingResult:
    """Replace whatever the folder has of this recording."""
    opened, known, timeline = judged.opened, judged.known, judged.opened.timeline
    reference = judged.reference
    lasting_fps = 1e6 / timeline.step_us if judged.judged_by == "itself" else None
    own = partial(Usual.of, judged.batches(), opened.reader.length, lasting_fps)
    usual = reference.usual if reference else own()
    with folder.writing() as db:
        recordings.begin(db, known, timeline.span_us)
        jobs.add_recorded(db, known.job, timeline.span_us, timeline.pauses_us())
        described = judged.recipe.describe()
        runs.note_settings(db, known.run, 0, timeline.span_us[0], described, opened.capture)
    stored = _store_verdicts(folder, judged, usual)
    strengths, brightness = stored.strengths, None
    if lasting_fps:
        peaks = np.frombuffer(b"".join(part.peaks for part in judged.parts()), np.float32)
        brightness = Brightness.of(peaks, lasting_fps)
        np.fmax(strengths, brightness.strengths, out=strengths)
        spans = findings.odd_spans(strengths, timeline)
        if judged.recipe.bands:
            bands = dataclasses.replace(judged.recipe, model=None)
            spans += findings.alarm_spans(judged.batches(), bands, settings.alarms, timeline)
    else:
        spans = findings.alarm_spans(judged.batches(), judged.recipe, settings.alarms, timeline)
    spans += findings.lasting(stored.remarks, timeline)
    with folder.writing() as db:
        found = _store_findings(db, judged, spans, strengths, usual, brightness)
        _keep_for_review(db, judged, found)
        labels.refresh(db, known.run, 0, opened.reader.length)
        lit = [seq for seq in frames.seqs(db, known.run) if np.isfinite(strengths[seq])]
        result = RecordingResult(
            recording=opened.found.shown,
            job=known.job,
            run=known.run,
            judged_by=judged.judged_by,
            model=judged.recipe.model.id if judged.recipe.model else None,
            frames=opened.reader.length,
            verdicts=dict(stored.counts),
            size=str(opened.size),
            fps=timeline.fps,
            started_us=timeline.span_us[0],
            last_s=(timeline.span_us[1] - timeline.span_us[0]) / 1e6,
            duration_s=(timeline.span_us[1] + timeline.step_us - timeline.span_us[0]) / 1e6,
            pauses_s=[
                ((first - timeline.span_us[0]) / 1e6, (last - timeline.span_us[0]) / 1e6)
                for first, last in timeline.pauses_us()
            ],
            tables=[storable(each.name) for each in timeline.tables],
            usual=usual.pool,
            usual_frame=min(lit, key=lambda seq: strengths[seq], default=None),
            oddest_frame=max(lit, key=lambda seq: strengths[seq], default=None),
            reference_picture=reference.picture if reference else None,
            unrest=stored.unrest,
            strengths=_over_time(strengths, timeline.t_us, timeline.step_us),
            findings=found,
            problem=stored.unreadable or judged.problem,
        )
        recordings.finish(db, known.run, judged.basis, msgspec.json.encode(result))
    return result


class _Stored(NamedTuple):
    strengths: NDArray[np.float32]
    counts: Counter[str]
    remarks: list[Stretch]
    unreadable: str | None
    unrest: float


def _store_verdicts(folder: DataFolder, judged: Judged, usual: Usual) -> _Stored:
    length, run = judged.opened.reader.length, judged.known.run
    strengths, counts = np.full(length, np.nan, np.float32), Counter[str]()
    sample = sample_of(length, judged.opened.frame_bytes)
    remarks, unreadable, unrests, last_seq = list[Stretch](), None, list[float](), -1
    for part in judged.parts():
        remarks, unreadable = remarks + part.remarks, unreadable or part.unreadable
        unrests += filter(None, [part.unrest])
        with folder.writing() as db:
            labelled = set(frames.seqs(db, run))
            for messages in part.messages():
                verdicts.append(db, messages[0], messages[-1].seq, [_encode(messages)[:-1]])
                summaries.add(db, messages, last_seq, recorded=True)
                last_seq = messages[-1].seq
                strengths[[each.seq for each in messages]] = usual.strengths(messages)
                counts.update(each.verdict for each in messages)
                for each in messages:
                    if each.seq in labelled:
                        frames.judge_anew(db, each)
                    if each.seq in part.pixels:
                        reason: Reason = "random" if each.seq in sample else "flagged"
                        frames.add(db, each, reason, part.pixels[each.seq])
    counts["lost"] = length - counts.total()
    with folder.writing() as db:
        summaries.add_lost(db, run, length - 1 - last_seq)
    return _Stored(strengths, counts, remarks, unreadable, float(np.median(unrests or [0])))


def _store_findings(
    db: Db,
    judged: Judged,
    spans: Sequence[Stretch],
    strengths: NDArray[np.float32],
    usual: Usual,
    brightness: Brightness | None,
) -> list[RecordingFinding]:
    """Each is stored as an alarm too, which is what the console and the report show."""
    run, timeline = judged.known.run, judged.opened.timeline
    logged = _Logged(db, run)
    described = [
        (span, findings.describe(span, logged.within(span), strengths, usual, brightness, timeline))
        for span in sorted(spans)
    ]
    found = []
    for number, (span, finding) in enumerate(described, 1):
        first_us, last_us = timeline.t_us[[span.first, span.last]].tolist()
        alarm = Alarm(
            id=f"{run}-{judged.basis[:4]}-{number}",
            revision=1,
            state="cleared",
            kind=span.kind,
            run=run,
            first_seq=span.first,
            last_seq=span.last,
            first_us=first_us,
            last_us=last_us,
            raised_us=first_us,
            cleared_us=last_us,
            peak_score=finding.peak_score,
            defect_class=finding.kind if span.kind == "defect" else None,
            model=judged.recipe.model.id if judged.recipe.model else None,
            context=finding.context,
            measure=span.measure or None,
            hint=finding.reason,
        )
        alarms.save(db, alarm)
        alarms.mark_delivered(db, alarm)  # a monitor that starts here later must not send it
        found.append(replace(finding, alarm=alarm.id))
    return sorted(found, key=lambda each: -each.strength)


def _keep_for_review(db: Db, judged: Judged, found: Sequence[RecordingFinding]) -> None:
    """A picture of each finding and, where a frame is quick to reach, a short clip of it."""
    opened, run = judged.opened, judged.known.run
    kept = np.array(frames.seqs(db, run), np.int64)
    wanted: dict[int, Reason] = {}
    for each in found[: max(1, _PICTURE_BYTES // opened.frame_bytes)]:
        is_shown = ((kept >= each.first_frame) & (kept <= each.last_frame)).any()
        if not (opened.reader.in_order and is_shown):
            wanted[each.peak_frame] = "flagged"
    most = 0 if opened.reader.in_order else len(wanted) + _CLIP_BYTES // opened.frame_bytes
    for each in found:
        if len(wanted) < most:
            ends = each.first_frame - _CLIP_MARGIN, each.last_frame + _CLIP_MARGIN
            spread = np.linspace(*ends, _CLIP_FRAMES).round().clip(0, opened.reader.length - 1)
            for seq in spread.astype(int).tolist():
                wanted.setdefault(seq, "clip")
    logged = _Logged(db, run)
    with closing(opened.reader.reopened()) as reader:
        for seq in sorted(wanted.keys() - set(kept.tolist())):
            with suppress(InputError, StopIteration):  # it was counted as lost
                message = next(logged.within(Stretch(seq, seq, "novelty", "")))
                frames.add(
                    db, message, wanted[seq], Packed.of(cropped(reader.frame(seq), opened.region))
                )


class _Logged:
    """A run's verdicts, for many short ranges that mostly lie in the segment last read."""

    _AHEAD = 2000

    def __init__(self, db: Db, run: str) -> None:
        self._db, self._run = db, run
        self._range, self._messages = range(0), dict[int, FrameMessage]()

    def within(self, span: Stretch) -> Iterator[FrameMessage]:
        for seq in range(span.first, span.last + 1):
            if seq not in self._range:
                self._range = range(seq, seq + self._AHEAD)
                ahead = verdicts.read(self._db, self._run, seq, self._range[-1])
                self._messages = {each.seq: each for each in ahead}
            if seq in self._messages:
                yield self._messages[seq]


def _over_time(
    strengths: NDArray[np.float32], t_us: NDArray[np.int64], step_us: int
) -> list[float | None]:
    span_us = int(t_us[-1] + step_us - t_us[0])
    steps = max(1, min(TIMELINE_STEPS, span_us // step_us))
    highest = np.full(steps, np.nan)
    np.fmax.at(highest, (t_us - t_us[0] + step_us // 2) * steps // span_us, strengths)
    return [None if np.isnan(each) else round(each, 1) for each in highest.tolist()]

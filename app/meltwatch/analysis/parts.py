"""Judging a part of a recording, as any thread, process or machine does it."""

import math
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

import msgspec
import numpy as np
import zstandard

from meltwatch.analysis.planning import storable
from meltwatch_models.devices import MAX_BATCH, Device
from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, Frame
from meltwatch_models.model import Model
from meltwatch_models.threaded import map_ahead
from meltwatch_stream.judging.judge import Judge
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import TimedBatch, Verdicts
from meltwatch_stream.messages import AlarmKind, Context, FrameMessage
from meltwatch_stream.settings.schema import LaserSettings
from meltwatch_stream.sources.replay import cropped
from meltwatch_stream.sources.source import Batch
from meltwatch_stream.sources.stored import FileReader
from meltwatch_stream.sources.timeline import Timeline
from meltwatch_stream.store.frames import Packed

_BATCH_BYTES = 8 * 2**20
_SEGMENT_FRAMES = 2000
_HELD_BYTES, _MOST_HELD = 32 * 2**20, 200
_MOST_LOOKS = 100
_APART_US = 1_000_000
_load = lru_cache(1)(Model)
_encode = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(FrameMessage).decode_lines


class Stretch(NamedTuple):
    """Frames about which there is one thing to say."""

    first: int
    last: int
    kind: AlarmKind
    hint: str
    measure: str = ""
    """The one that is outside its band, if that is what there is to say."""


class JudgedPart(msgspec.Struct):
    segments: list[bytes] = []
    """The frames' messages as JSON lines in zstd, a few thousand at a time."""
    pixels: dict[int, Packed] = {}
    """The random sample, and the worst frame of each flagged stretch."""
    remarks: list[Stretch] = []
    """Where frames could not be judged, or the optics had changed."""
    unreadable: str | None = None
    unrest: float | None = None
    peaks: bytes = b""
    """Each frame's peak value as float32; NaN where it has no score."""

    def messages(self) -> Iterator[list[FrameMessage]]:
        return (_decode(zstandard.decompress(each)) for each in self.segments)


@dataclass(frozen=True)
class Part:
    reader: FileReader
    timeline: Timeline
    """Of the frames from `lead_in` to `stop`."""
    lead_in: int
    """The frames from here to `first` only bring the laser gate and the optics up to date."""
    first: int
    stop: int
    sample: frozenset[int]
    run: str
    job: str
    recipe: Recipe
    """Without its `model`, which travels as the file's content."""
    model: bytes | None
    device: Device
    laser: LaserSettings
    threaded: bool = False


def sample_of(length: int, frame_bytes: int) -> frozenset[int]:
    """Frames that are kept whatever their verdict, for review and for setting thresholds."""
    count = min(length, max(8, min(60, _HELD_BYTES // 4 // frame_bytes)))
    return frozenset(random.Random(0).sample(range(length), count))


def judge_part(part: Part, tick: Callable[[int], None]) -> bytes:
    """A `JudgedPart` as MessagePack; `InputError` if the frames do not fit the model."""
    recipe = replace(part.recipe, model=_load(part.model, part.device) if part.model else None)
    judged, worst, waiting = JudgedPart(), _WorstFrames(), list[FrameMessage]()
    looks, looked_at = list[Floats](), 1 + (part.stop - part.first) // _MOST_LOOKS
    peaks = np.full(part.stop - part.first, np.nan, np.float32)
    with ExitStack() as stack:
        worker = stack.enter_context(ThreadPoolExecutor(1, "meltwatch-work"))
        judge = Judge(recipe, 0, part.laser, part.run, lambda _: None, worker)
        for taken in _batches(part, judged, stack):
            measures = judge.measure(taken)
            verdicts = judge.judge(taken, measures)
            if judge.misfit:
                raise judge.misfit
            tick(len(verdicts.messages) * (taken.first_seq >= part.first))
            if taken.first_seq < part.first:
                continue
            for message, frame, image in zip(
                verdicts.messages, taken.batch.frames, measures.images, strict=True
            ):
                if message.seq % looked_at == 0 and message.score is not None:
                    looks.append(image.copy())
                if message.seq in part.sample and message.verdict != "idle":
                    judged.pixels[message.seq] = Packed.of(frame)
                if message.defect or (message.verdict == "unknown" and message.model):
                    worst.offer(message, frame)
            scored = [each.score is not None for each in verdicts.messages]
            at = taken.first_seq - part.first
            peaks[at : at + len(scored)] = np.where(scored, measures.peaks, np.nan)
            judged.remarks += _remarks(verdicts)
            waiting += verdicts.messages
            if len(waiting) >= _SEGMENT_FRAMES:
                judged.segments.append(zstandard.compress(_encode(waiting), 1))
                waiting = []
    judged.segments += [zstandard.compress(_encode(waiting), 1)] if waiting else []
    judged.pixels |= {each.seq: Packed.of(each.frame) for each in worst.held}
    if len(looks) > 1 and len({each.shape for each in looks}) == 1:
        judged.unrest = _unrest(np.array(looks))
    judged.peaks = peaks.tobytes()
    return msgspec.msgpack.encode(judged)


def _batches(part: Part, judged: JudgedPart, stack: ExitStack) -> Iterator[TimedBatch]:
    """Consecutive frames of one size and type. An unreadable one leaves a gap."""
    reader, timeline = (
        stack.enter_context(closing(part.reader.reopened(part.threaded))),
        part.timeline,
    )
    indices, beneath = range(part.lead_in, part.stop), Context(stale=True, job=part.job)

    def read(index: int) -> Frame | None:
        try:
            frame = reader.frame(index)
        except InputError as error:
            judged.unreadable = judged.unreadable or storable(str(error))
            return None
        return cropped(frame, part.recipe.camera.region)

    def kind(numbered: tuple[int, Frame | None]) -> object:
        index, frame = numbered
        return None if frame is None else (frame.shape, frame.dtype, index < part.first)

    is_shared = part.threaded and not reader.in_order
    frames = stack.enter_context(map_ahead(read, indices)) if is_shared else map(read, indices)
    for _, alike in groupby(zip(indices, frames, strict=True), kind):
        for first, frame in alike:
            if frame is None:
                continue
            more = islice(alike, min(MAX_BATCH, 1 + _BATCH_BYTES // frame.nbytes) - 1)  # noqa: B031
            batch = [frame, *(each for _, each in more if each is not None)]
            start, stop = first - part.lead_in, first - part.lead_in + len(batch)
            t_us = timeline.t_us[start:stop]
            yield TimedBatch(
                Batch(batch, t_us.tolist()),
                reader.capture,
                first,
                ((t_us - timeline.t_us[0]) / 1e6).tolist(),
                timeline.contexts(start, stop, beneath),
                unpaced=True,
                timed=timeline.fps is not None,
            )


def _unrest(images: Floats) -> float:
    """How far a frame usually lies from the median picture, as a share of that one's contrast."""
    middle = np.median(images, axis=0)
    distances = np.sqrt(np.square(images - middle).mean(axis=(1, 2)))
    return float(np.median(distances) / (middle.std() + 1e-9))


def _remarks(verdicts: Verdicts) -> Iterator[Stretch]:
    messages = verdicts.messages
    if verdicts.problem:
        for is_unknown, alike in groupby(messages, lambda each: each.verdict == "unknown"):
            seqs = [each.seq for each in alike]
            yield from [Stretch(seqs[0], seqs[-1], *verdicts.problem)] * is_unknown
    ends = [place for place, _ in verdicts.views[1:]] + [len(messages)]
    for (start, view), end in zip(verdicts.views, ends, strict=False):
        if view.hint and start < end:
            yield Stretch(messages[start].seq, messages[end - 1].seq, "optics", view.hint)


@dataclass
class _Held:
    seq: int
    badness: tuple[float, float]
    frame: Frame


class _WorstFrames:
    """Going back for a frame would decode much of a video again, so likely ones are held."""

    def __init__(self) -> None:
        self.held: list[_Held] = []
        self._current: _Held | None = None
        self._last_us = -math.inf

    def offer(self, message: FrameMessage, frame: Frame) -> None:
        offered = _Held(message.seq, (message.score or 0, message.novelty or 0), frame)
        is_apart, self._last_us = message.t_us - self._last_us > _APART_US, message.t_us
        if not is_apart and self._current and offered.badness <= self._current.badness:
            return
        self.held = [each for each in self.held if is_apart or each is not self._current]
        self.held.append(offered)
        self._current = offered
        if len(self.held) > max(1, min(_MOST_HELD, _HELD_BYTES // frame.nbytes)):
            mildest = min(self.held, key=lambda each: each.badness)
            self.held = [each for each in self.held if each is not mildest]

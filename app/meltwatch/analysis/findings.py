"""From a recording's verdicts to its odd stretches, each with a strength and a reason."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from meltwatch.analysis.parts import Stretch
from meltwatch.analysis.results import RecordingFinding
from meltwatch.analysis.usual import Brightness, Usual
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.process import ProcessAlarms
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import Alarm, FrameMessage
from meltwatch_stream.settings.schema import AlarmSettings
from meltwatch_stream.sources.timeline import Timeline

ODD_FROM = 5.0
"""The strength from which a stretch is a finding, where no model or reference decides."""

_STAYS_FROM, _EDGE_SHARE = 3.5, 0.3
_JOINED_US, _JOINED_STEPS = 300_000, 2.5
_REMARK_JOINED_US, _SHORTEST_REMARK_US = 1_000_000, 500_000
_BRIEF_S, _LASTING_S = 0.15, 0.25
_MOST_DESCRIBED = 2000
_UNLIKE = "the picture is unlike the usual ones"


def odd_spans(strengths: NDArray[np.float32], timeline: Timeline) -> list[Stretch]:
    """Stretches that reach `ODD_FROM`, with the somewhat odd frames around them."""
    odd = np.flatnonzero(strengths >= _STAYS_FROM)
    joined_us = max(_JOINED_US, _JOINED_STEPS * timeline.step_us)
    stretches = np.split(odd, 1 + np.flatnonzero(np.diff(timeline.t_us[odd]) > joined_us))
    spans = []
    for each in stretches:
        if len(each) and strengths[each].max() * _weight(len(each), timeline) >= ODD_FROM:
            plain = each[strengths[each] >= _EDGE_SHARE * np.median(strengths[each])]
            spans.append(Stretch(int(plain[0]), int(plain[-1]), "novelty", ""))
    return spans


def alarm_spans(
    batches: Iterable[Sequence[FrameMessage]],
    recipe: Recipe,
    settings: AlarmSettings,
    timeline: Timeline,
) -> list[Stretch]:
    """The alarms about the process that the monitor would raise."""
    latest: dict[str, Alarm] = {}
    book = AlarmBook("", lambda alarm: latest.update({alarm.id: alarm}))
    alarms, started_us = ProcessAlarms(settings, book, lambda *_: None), timeline.span_us[0]
    alarms.tune(recipe, timeline.fps)
    for messages in batches:
        alarms.observe(Verdicts(messages, [(each.t_us - started_us) / 1e6 for each in messages]))
    alarms.review(math.inf)
    return [
        Stretch(a.first_seq, a.last_seq, a.kind, a.hint * (a.kind != "novelty"), a.measure or "")
        for a in latest.values()
    ]


def lasting(remarks: Iterable[Stretch], timeline: Timeline) -> list[Stretch]:
    """Remarks of one kind joined, without the passing ones, such as a track's fading end."""
    t_us, joined_us = timeline.t_us, max(_REMARK_JOINED_US, _JOINED_STEPS * timeline.step_us)
    joined: list[list[Stretch]] = []
    for each in sorted(remarks, key=lambda span: (span.kind, span.first)):
        last = joined[-1][-1] if joined else None
        if last and last.kind == each.kind and t_us[each.first] - t_us[last.last] <= joined_us:
            joined[-1].append(each)
        else:
            joined.append([each])
    return [
        spans[len(spans) // 2]._replace(first=spans[0].first, last=spans[-1].last)
        for spans in joined
        if sum(each.last - each.first + 1 for each in spans) * timeline.step_us
        >= _SHORTEST_REMARK_US
    ]


def describe(
    span: Stretch,
    messages: Iterator[FrameMessage],
    strengths: NDArray[np.float32],
    usual: Usual,
    brightness: Brightness | None,
    timeline: Timeline,
) -> RecordingFinding:
    """Of the span's `messages`, the odd ones give the reason, and the oddest the picture."""
    own = np.nan_to_num(strengths[span.first : span.last + 1])
    is_odd = own >= min(_STAYS_FROM, own.max())
    odd, kinds, step = list[FrameMessage](), Counter[str](), 1 + is_odd.sum() // _MOST_DESCRIBED
    first = peak = None
    for message in messages:
        first, at = first or message, message.seq - span.first
        if peak is None or _badness(message, own[at], span) > peak[0]:
            peak = _badness(message, own[at], span), message
        odd += [message] if is_odd[at] and at % step == 0 else []
        kinds.update([message.kind] if message.kind and span.kind == "defect" else [])
    assert first is not None
    assert peak is not None
    pool, signals = usual.describe(odd or [peak[1]])
    picture = (brightness and brightness.describe(span.first, span.last)) or _UNLIKE
    differences = [f"pool {pool} than usual" if pool else "" if span.hint else picture, *signals]
    start_s, end_s = ((timeline.t_us[[span.first, span.last]] - timeline.t_us[0]) / 1e6).tolist()
    return RecordingFinding(
        kind=kinds.most_common(1)[0][0] if kinds else span.kind,
        first_frame=span.first,
        last_frame=span.last,
        peak_frame=peak[1].seq,
        start_s=round(start_s, 6),
        end_s=round(end_s, 6),
        strength=round(float(max(_weight(is_odd.sum(), timeline) * own.max(), ODD_FROM)), 2),
        peak_score=peak[1].score,
        reason="; ".join(filter(None, [span.hint, *differences])),
        context=first.context,
    )


def _weight(odd_frames: int, timeline: Timeline) -> float:
    """A longer stretch matters more. A fast camera has many more frames that are odd by chance."""
    lasts_s = odd_frames * timeline.step_us / 1e6
    brief = min(1, lasts_s / _BRIEF_S) ** 0.15 if timeline.fps else 1
    return float(brief * (1 + 0.04 * math.log2(1 + lasts_s / _LASTING_S)))


def _badness(message: FrameMessage, strength: float, span: Stretch) -> tuple[float, float]:
    return (message.score or 0) if span.kind == "defect" else 0, strength

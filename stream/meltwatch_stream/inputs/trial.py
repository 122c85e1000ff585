"""`doctor`'s look at the `[[inputs]]`: what arrives, and what it maps to."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Literal

from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.inputs.equipment import Equipment
from meltwatch_stream.messages import InputReport
from meltwatch_stream.settings import Settings

LISTEN_S = 3.0


def try_inputs(settings: Settings) -> Iterator[tuple[Literal["ok", "note", "failed"], str]]:
    """Listen until every path has matched, or for `LISTEN_S`; give an outcome for each input."""
    equipment = Equipment(settings, ContextTrack(1, None, lambda *_: None))
    with ExitStack() as stack:
        equipment.listen(settings.broker, stack)
        deadline_s = time.monotonic() + LISTEN_S
        while True:
            reports = [feed.report(patience_s=0) for feed in equipment.mapped]
            if time.monotonic() > deadline_s or not any(each.unmatched for each in reports):
                break
            time.sleep(0.05)
    for feed, report in zip(equipment.mapped, reports, strict=True):
        if feed.settings.topic and settings.broker is None:
            yield "note", f"{feed.name}: not checked, since no broker is set"
        elif report.problem:
            yield "failed", f"{feed.name}: {report.problem}. {_mapping(report)}"
        elif not report.messages:
            yield "note", f"{feed.name}: nothing came in {LISTEN_S:g} s; is its sender running?"
        else:
            yield "note" if report.rejected else "ok", f"{feed.name}: {_mapping(report)}"


def _mapping(report: InputReport) -> str:
    values = ", ".join(f"{name} = {value}" for name, value in report.values.items())
    ignored = " A retained message was ignored." * bool(report.rejected and not report.problem)
    return f"Got {report.sample} → {values or 'nothing'}.{ignored}" if report.messages else ""

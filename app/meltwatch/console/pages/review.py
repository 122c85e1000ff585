"""Review: lists of things to look at, and their frames."""

from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, Response
from pydantic import FiniteFloat

from meltwatch.console.visit import Name, Seq, Visit
from meltwatch.report import pictures
from meltwatch.report.build import CLIPPED
from meltwatch.report.wording import clock, counted, duration, place
from meltwatch_models.errors import InputError
from meltwatch_stream.messages import Alarm
from meltwatch_stream.review.queue import Item, review_queue
from meltwatch_stream.store import alarms, frames, recipes, verdicts
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.job_totals import list_alarms
from meltwatch_stream.store.queries import history, places
from meltwatch_training.heat_map import heat_map

router = APIRouter()
MAX_CLIP_FRAMES = 600
_LISTED, _MARGIN_FRAMES, _MARGIN_US = 50, 60, 1_500_000
_FULL_HEAT = 0.5
"""In log-odds. Weaker evidence is not stretched to full colour."""


class ReviewRow(NamedTuple):
    """A range of frames to look at. A label goes to all of an `alarm`, unless told otherwise."""

    title: str
    note: str
    run: str
    first_seq: int
    last_seq: int
    alarm: str | None = None
    active: bool = False

    @classmethod
    def of_alarm(cls, db: Db, alarm: Alarm) -> "ReviewRow":
        active, last_seq = alarm.cleared_us is None, history.last_seq_so_far(db, alarm)
        lasted = "still active" if active else duration(alarm.last_us - alarm.first_us)
        title = f"{(alarm.defect_class or alarm.kind).capitalize()} alarm, {lasted}"
        note = f"{clock(alarm.first_us)} · {place(alarm.context)}"
        return cls(title, note, alarm.run, alarm.first_seq, last_seq, alarm.id, active)

    @classmethod
    def of_item(cls, each: Item) -> "ReviewRow":
        note = f"{clock(each.t_us)} · {place(each)}"
        return cls(each.why.capitalize(), note, each.run, each.seq, each.seq)

    @classmethod
    def of_pass(cls, each: places.Pass) -> "ReviewRow":
        flags = counted(each.flagged, "flagged frame") if each.flagged else "no flag"
        return cls(place(each).capitalize(), f"{clock(each.first_us)} · {flags}", *each[:3])


@router.get("/review")
def review(
    visit: Visit,
    show: Literal["queue", "alarms", "latest"] = "queue",
    alarm: str | None = None,
    count: int = 20,
) -> HTMLResponse:
    if show == "queue":
        items = list(map(ReviewRow.of_item, review_queue(visit.folder, count)))
    else:
        with visit.folder.reading() as db:
            if show == "latest":
                items = list(map(ReviewRow.of_pass, places.latest_passes(db)[:_LISTED]))
            else:
                items = _alarm_items(db, [alarms.get(db, alarm)] if alarm else [])
    return visit.page("review.html", show=show, items=items, job=None)


@router.get("/review/spot")
def spot(
    visit: Visit,
    job: Name,
    view: places.View,
    across: Annotated[tuple[FiniteFloat, FiniteFloat], Query()],
    up: Annotated[tuple[FiniteFloat, FiniteFloat], Query()],
    layer: Annotated[int | None, Query(ge=-(2**31), lt=2**31)] = None,
) -> HTMLResponse:
    with visit.folder.reading() as db:
        found = places.passes(db, job, view, layer, places.Area(across, up))
    return visit.page("review.html", show="spot", items=[*map(ReviewRow.of_pass, found)], job=job)


@router.get("/api/alarm-clip")
def alarm_clip(visit: Visit, alarm: Name) -> dict[str, Any]:
    """As `clip`, with the alarm's row as it is now, since an active alarm grows."""
    with visit.folder.reading() as db:
        row = ReviewRow.of_alarm(db, alarms.get(db, alarm))
    return clip(visit, row.run, row.first_seq, row.last_seq) | {"item": row._asdict()}


@router.get("/api/clip")
def clip(visit: Visit, run: Name, first_seq: Seq, last_seq: Seq) -> dict[str, Any]:
    """The kept frames of a range and just around it, and the brightness to show them at."""
    with visit.folder.reading() as db:
        within = history.kept(db, run, first_seq, last_seq, MAX_CLIP_FRAMES)
        around = history.kept_around(db, run, first_seq, last_seq, _MARGIN_FRAMES)
        if within:
            since_us, until_us = within[0].t_us - _MARGIN_US, within[-1].t_us + _MARGIN_US
        else:
            times = [each.t_us for each in verdicts.read(db, run, first_seq, first_seq)] or [0]
            since_us, until_us = times[0] - _MARGIN_US, times[0] + _MARGIN_US
        near = [each for each in around if since_us <= each.t_us <= until_us]
        kept = sorted(within + near, key=lambda each: each.seq)
        if not kept:
            return {"frames": []}
        sample = kept[:: len(kept) // 8 + 1] + within[:1]
        signals = verdicts.signals_of(db, run, [each.seq for each in kept])
        return {
            "frames": [
                each._asdict()
                | {"place": place(each), "time": clock(each.t_us)}
                | {"signals": signals.get(each.seq, {})}
                for each in kept
            ],
            "white": max(pictures.peak(frames.read(db, run, each.seq)) for each in sample),
            "threshold": history.settings_of(db, run, kept[0].settings).get("threshold"),
        }


@router.get("/api/frame.png")
def frame_picture(
    visit: Visit, run: Name, seq: Seq, white: FiniteFloat | None = None, heat: bool = False
) -> Response:
    with visit.folder.reading() as db:
        frame = frames.read(db, run, seq)
        model = history.kept(db, run, seq, seq, 1)[0].model or recipes.choice(db)[1].model
    if not heat:
        picture = pictures.false_colour(frame, white)
    elif model is None:
        raise InputError("there is no model yet, so there is no heat map")
    else:
        evidence = heat_map(visit.site.model(model), frame)
        picture = pictures.heat_over(frame, evidence / max(evidence.max(), _FULL_HEAT), white)
    headers = {"cache-control": "private, max-age=3600"}
    return Response(pictures.encoded(picture, "png"), media_type="image/png", headers=headers)


def _alarm_items(db: Db, first: list[Alarm]) -> list[ReviewRow]:
    listed = {alarm.id: alarm for alarm in (*first, *list_alarms(db, _LISTED))}
    return [ReviewRow.of_alarm(db, each) for each in listed.values() if each.kind in CLIPPED]

"""The live view, and the overview of all cells."""

from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from msgspec.json import encode

from meltwatch.console.headline import headline
from meltwatch.console.visit import Done, Name, Visit, done
from meltwatch.report.build import Noted
from meltwatch.report.wording import clock, place
from meltwatch_stream.clock import now_us
from meltwatch_stream.store import alarms
from meltwatch_stream.store.job_totals import list_alarms
from meltwatch_stream.store.queries import history

router = APIRouter()
_NEWEST = 20


@router.get("/")
def live(visit: Visit) -> Response:
    if visit.site.holds_only_recordings:
        return RedirectResponse("/review?show=alarms")
    status = visit.site.cell.status
    with visit.folder.reading() as db:
        simulated = status is not None and history.is_simulated(db, status.run)
        waiting = alarms.unacknowledged(db)
        listed = alarms.active(db) + list_alarms(db, _NEWEST)
        listed += list_alarms(db, _NEWEST, unacknowledged=True)
        noted = [Noted.of(db, each) for each in {alarm.id: alarm for alarm in listed}.values()]
    return visit.page("live.html", alarms=noted, waiting=waiting, simulated=simulated)


@router.get("/cells")
def overview(visit: Visit) -> HTMLResponse:
    cells, own = visit.site.cells, visit.site.cell
    known = sorted((cells.by_name | {own.name: own}).items())
    heard = [
        (cell, visit.site.headline() if cell is own else headline(cell, cells.problem))
        for _, cell in known
    ]
    return visit.page("cells.html", cells=heard)


@router.get("/api/pulse")
def pulse(visit: Visit) -> Response:
    """What every page shows in its header."""
    site = visit.site
    cells = len(site.cells.by_name)
    state = site.headline()._asdict()
    return _json(
        headline=state, cell=site.cell.name, cells=cells, notice=site.notice, who=visit.who
    )


@router.get("/api/picture")
def picture(visit: Visit, shown_us: int = 0) -> Response:
    """The headline, and the newest frame unless it is the one already shown."""
    shown = visit.site.pictures.newest()
    frame = None
    if shown and shown.message.t_us != shown_us:
        message = shown.message
        frame = shown._asdict() | {"place": place(message.context), "time": clock(message.t_us)}
    fresh = bool(shown and shown.is_fresh)
    return _json(headline=visit.site.headline(shown)._asdict(), frame=frame, fresh=fresh)


@router.get("/api/trend")
def trend(visit: Visit, measure: str = "width") -> Response:
    status, settings = visit.site.cell.status, {}
    if status and status.settings is not None:
        with visit.folder.reading() as db:
            settings = history.settings_of(db, status.run, status.settings)
    return _json(
        **visit.site.trend.of(status.run if status else "", measure),
        now_us=now_us(),
        threshold=settings.get("threshold"),
        band=settings.get("bands", {}).get(measure),
    )


@router.post("/api/acknowledge")
def acknowledge(visit: Visit, alarm: Annotated[Name, Body(embed=True)]) -> Done:
    return done(visit.control.acknowledge(alarm))


def _json(**values: Any) -> Response:
    return Response(encode(values), media_type="application/json")

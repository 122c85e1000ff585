"""Jobs: start and end one, its defect map, its part and sign-off, and its report."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, Query
from fastapi.responses import HTMLResponse, Response

from meltwatch.console.visit import Done, Name, Sure, Visit, document, done, question
from meltwatch.report.build import Build
from meltwatch.report.document import file_stem, report_html
from meltwatch.report.tables import TABLES, table_csv
from meltwatch_models.errors import InputError
from meltwatch_stream.review.acceptance import MAX_NOTE, assess
from meltwatch_stream.review.reference import label_reference_job
from meltwatch_stream.store import jobs
from meltwatch_stream.store.log import Actor
from meltwatch_stream.store.parts import PartData
from meltwatch_stream.store.queries import places

router = APIRouter()
_LISTED = 100
_Text = Annotated[str, Body(max_length=MAX_NOTE)]


@router.get("/jobs")
def job_list(visit: Visit, find: str = "") -> HTMLResponse:
    monitored = visit.folder.is_monitored
    with visit.folder.reading() as db:
        names = dict.fromkeys(each.name for each in reversed(jobs.open_periods(db)))
        found = [name for name in names if find.strip().casefold() in name.casefold()]
        return visit.page(
            "jobs.html",
            jobs=[assess(db, name, monitored) for name in found[:_LISTED]],
            found=len(found),
            find=find,
            open_job=jobs.open_job(db),
            by_cell=monitored and jobs.is_left_to_cell(db),
        )


@router.get("/job")
def job(
    visit: Visit,
    name: Name,
    view: places.View | None = None,
    layer: Annotated[int | None, Query(ge=-(2**31), lt=2**31)] = None,
    measure: str = "",
) -> HTMLResponse:
    with visit.folder.reading() as db:
        build = Build(db, name, visit.folder.is_monitored)
        chart = build.map_chart(view, layer)
        return visit.page(
            "job.html",
            build=build,
            chart=chart,
            view=chart.map.view if chart else view,
            layer=layer,
            measure=measure,
            tables=list(TABLES),
        )


@router.get("/job/report")
def report(visit: Visit, name: Name, download: bool = False) -> HTMLResponse:
    with visit.folder.reading() as db:
        response = document(report_html(Build(db, name, visit.folder.is_monitored)))
    if download:
        response.headers.update(_attachment(f"{file_stem(name)}.html"))
    return response


@router.get("/job/table")
def table(visit: Visit, name: Name, table: str) -> Response:
    if table not in TABLES:
        raise InputError(f"there is no table {table!r}; choose {', '.join(TABLES)}")
    with visit.folder.reading() as db:
        content = table_csv(Build(db, name, visit.folder.is_monitored), table)
    headers = _attachment(f"{file_stem(name)}-{table}.csv")
    return Response(content, media_type="text/csv", headers=headers)


@router.post("/api/start-job")
def start_job(visit: Visit, name: Annotated[Name, Body()], sure: Sure = False) -> Done:
    with visit.folder.reading() as db:
        if jobs.is_used(db, name := name.strip()) and not sure:
            return question(
                f"There already is a job {name}. Go on with that same part? Another part needs "
                "a name of its own, or the two would share one report."
            )
    return done(visit.control.start_job(name, resume=sure))


@router.post("/api/end-job")
def end_job(visit: Visit) -> Done:
    return done(visit.control.end_job())


@router.post("/api/describe-part")
def describe_part(
    visit: Visit,
    name: Annotated[Name, Body()],
    part_number: _Text,
    serial: _Text,
    material: _Text,
    operator: _Text,
) -> Done:
    part = PartData(part_number, serial, material, operator)
    return done(visit.control.describe_part(name, **part._asdict()))


@router.post("/api/accept-job")
def accept_job(visit: Visit, name: Annotated[Name, Body()], note: _Text, basis: _Text) -> Done:
    return done(visit.control.sign_off(name, "accepted", note, basis))


@router.post("/api/reject-job")
def reject_job(visit: Visit, name: Annotated[Name, Body()], note: _Text, basis: _Text) -> Done:
    return done(visit.control.sign_off(name, "rejected", note, basis))


@router.post("/api/reference-job")
def reference_job(visit: Visit, name: Annotated[Name, Body(embed=True)]) -> Done:
    return done(label_reference_job(visit.folder, name, Actor(visit.who, "console")))


def _attachment(name: str) -> dict[str, str]:
    return {"content-disposition": f"attachment; filename*=utf-8''{quote(name)}"}

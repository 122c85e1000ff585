"""The report as one HTML file that needs nothing else, and as the files that a user gets."""

import re
import zlib
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from meltwatch.report import pictures
from meltwatch.report.build import CLIPPED, Build
from meltwatch.report.tables import TABLES, table_csv
from meltwatch.report.templating import environment
from meltwatch.report.wording import local
from meltwatch_models.errors import InputError
from meltwatch_models.output import whole_file
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import Alarm
from meltwatch_stream.store import frames
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.queries import history

MAX_PICTURED, MAX_ROWS = 200, 2000
"""Alarms with pictures, and rows of any table. The CSV files have no limit."""

_NEARBY_US = 2_000_000


def write_report(
    folder: DataFolder, job: str, out: Path | None = None, reference: str | None = None
) -> list[Path]:
    """Write a job's report to `out`, and its CSV files beside it; return their paths.

    `out` may be a folder, which is made if its name has no ending. The default is JOB-report.html
    in the current one. `reference` is the job to show beside it in the trends.
    """
    if out is None or out.is_dir() or not (out.suffix or out.exists()):
        out = (out or Path()) / f"{file_stem(job)}.html"
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} is neither a folder nor a name that ends in .html; give one")
    with folder.reading() as db:
        build = Build(db, job, folder.is_monitored, reference)
        contents = {out: report_html(build).encode()} | {
            out.with_name(f"{out.stem}-{table}.csv"): table_csv(build, table) for table in TABLES
        }
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(whole_file(path)).write_bytes(content)
    return list(contents)


def file_stem(job: str) -> str:
    """A file name for a job's report that is its own, legal everywhere, and stays in its folder."""
    name = re.sub(r"[^\w-]+", "_", job).strip("_-")
    if name != job or len(name) > 50:
        name = f"{name[:41] or 'job'}-{zlib.crc32(job.encode()):08x}"
    return f"{name}-report"


def report_html(build: Build) -> str:
    side = build.map_chart()
    top = build.map_chart("top") if side and side.map.view != "time" else None
    shown = [alarm for _, alarm in build.alarms[:MAX_ROWS] if alarm.kind in CLIPPED]
    sources = history.sources(build.db)
    return (
        environment()
        .get_template("report.html")
        .render(
            build=build,
            side=side,
            by_time=build.map_chart("time") if side and side.map.unplaced else None,
            top=top if top and top.map.up.bins > 1 and top.map.across.bins > 1 else None,
            strips={alarm.id: _strip(build.db, alarm) for alarm in shown[:MAX_PICTURED]},
            sources=sorted({sources[each.run] for each in build.settings}),
            max_rows=MAX_ROWS,
            max_pictured=MAX_PICTURED,
            now_us=now_us(),
            zone=f"UTC{local(build.job.started_us):%z}",
            version=version("meltwatch"),
        )
    )


def _strip(db: Db, alarm: Alarm) -> list[tuple[str, str]]:
    """Captions and pictures of an alarm's worst kept frame, and of good ones around it."""
    span = alarm.run, alarm.first_seq, alarm.last_seq
    within = history.kept(db, *span, most=2000)
    if not within:
        return []
    good = [
        each
        for each in history.kept_around(db, *span, margin=40)
        if each.verdict == "ok"
        and alarm.first_us - _NEARBY_US < each.t_us < alarm.last_us + _NEARBY_US
    ]
    chosen = {
        "before": next((each for each in good if each.seq < alarm.first_seq), None),
        "worst": max(within, key=lambda each: each.score or 0),
        "after": next((each for each in reversed(good) if each.seq > alarm.last_seq), None),
    }
    pixels = {name: frames.read(db, each.run, each.seq) for name, each in chosen.items() if each}
    white = max(map(pictures.peak, pixels.values()))
    return [
        (name, pictures.data_url(pictures.false_colour(frame, white, side=200)))
        for name, frame in pixels.items()
    ]

"""The report's figures as CSV, for a spreadsheet or a quality system."""

import csv
import io
import math
from collections.abc import Callable, Iterator

from meltwatch.report.build import Build
from meltwatch.report.wording import local
from meltwatch_stream.files.spreadsheet import as_text
from meltwatch_stream.store.summaries import place_of

Rows = Iterator[tuple[object, ...]]


def _layers(build: Build) -> Rows:
    yield (
        "layer", "from", "to", "ok", "defect", "idle", "unknown", "lost",
        "width_mean", "width_sd", "width_unit",
    )  # fmt: skip
    for each in build.layers:
        widths = (None if w is None else round(w, 4) for w in (each.width_mean, each.width_sd))
        counts = each.ok, each.defect, each.idle, each.unknown, each.lost
        yield each.layer, _time(each.first_us), _time(each.last_us), *counts, *widths, each.unit


def _alarms(build: Build) -> Rows:
    yield (
        "number", "id", "kind", "class", "from", "to", "layer", "track", "x_mm", "y_mm", "z_mm",
        "peak_score", "model", "run", "first_seq", "last_seq", "hint", "label",
        "acknowledged_by", "acknowledged_at",
    )  # fmt: skip
    for number, alarm in build.alarms:
        yield (
            number, alarm.id, alarm.kind, alarm.defect_class, _time(alarm.first_us),
            _time(alarm.last_us), *place_of(alarm.context)[1:], alarm.peak_score, alarm.model,
            alarm.run, alarm.first_seq, alarm.last_seq, alarm.hint, build.noted(alarm).label,
            alarm.acknowledged_by, alarm.acknowledged_us and _time(alarm.acknowledged_us),
        )  # fmt: skip


def _gaps(build: Build) -> Rows:
    yield (
        "cause", "from", "to", "lost", "unknown", "from_layer", "from_track", "from_x_mm",
        "from_y_mm", "to_layer", "to_track", "to_x_mm", "to_y_mm",
    )  # fmt: skip
    for cause, first_us, last_us, before, after, lost in build.coverage.outages:
        where = (value for end in (before, after) for value in (end or place_of(None))[1:5])
        since = None if cause == "start not seen" else _time(first_us)
        yield cause, since, _time(last_us), lost or None, None, *where
    for each in build.unjudged:
        yield (
            "frames not judged", _time(each.first_us), _time(each.last_us), each.lost, each.unknown,
            each.layer, each.track, each.x_from_mm, each.y_from_mm,
            each.layer, each.track, each.x_to_mm, each.y_to_mm,
        )  # fmt: skip


def _settings(build: Build) -> Rows:
    yield "from", "run", "settings", "first_seq", "last_seq", "recipe", "model", "threshold"
    for each in build.settings:
        values = (each.values.get(name) for name in ("recipe", "model", "threshold"))
        yield _time(each.t_us), each.run, each.number, each.first_seq, each.last_seq, *values


def _changes(build: Build) -> Rows:
    yield "time", "who", "via", "action", "detail"
    for each in build.changes:
        action = f"{each.action}{' (restored)' if each.restored else ''}"
        yield _time(each.t_us), each.who, each.via, action, each.detail


def _findings(build: Build) -> Rows:
    yield (
        "number", "label", "caught", "alarm", "layer", "track", "x_mm", "y_mm", "z_mm",
        "judged", "flagged",
    )  # fmt: skip
    for number, each in enumerate(build.assessment.findings, 1):
        caught = "yes" if each.alarm else "no"
        yield number, each.label, caught, each.alarm, *each.place[1:], each.judged, each.flagged


def _trends(build: Build) -> Rows:
    yield "measure", "unit", "layer", "frames", "mean", "sd", "reference", "reference_mean"
    for name, own, reference in build.trends:
        means = {each.layer: _rounded(each.mean) for each in reference}
        for each in own:
            figures = each.frames, _rounded(each.mean), _rounded(each.sd)
            yield name, each.unit, each.layer, *figures, build.reference, means.get(each.layer)


def _acceptance(build: Build) -> Rows:
    assessment, signed = build.assessment, build.assessment.signed
    yield (
        *assessment.part._fields, "result", "coverage", *(each.rule for each in assessment.checks),
        "decision", "signed_by", "signed_at", "note", "changed_since",
    )  # fmt: skip
    share = None if build.coverage.start_unseen else math.floor(build.coverage.share * 1e6) / 1e6
    changed = "yes" if assessment.is_outdated else "no"
    signature = signed and (signed.decision, signed.who, _time(signed.t_us), signed.note, changed)
    yield (
        *assessment.part, assessment.result, share,
        *(each.outcome for each in assessment.checks), *(signature or [None] * 5),
    )  # fmt: skip


TABLES: dict[str, Callable[[Build], Rows]] = {
    "layers": _layers,
    "alarms": _alarms,
    "gaps": _gaps,
    "settings": _settings,
    "changes": _changes,
    "findings": _findings,
    "trends": _trends,
    "acceptance": _acceptance,
}


def table_csv(build: Build, table: str) -> bytes:
    """One of `TABLES`, with the job in its first column and the mark that Excel needs for UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    for index, row in enumerate(TABLES[table](build)):
        cells = (build.name if index else "job", *row)
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue().encode("utf-8-sig")


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")


def _time(t_us: int) -> str:
    return local(t_us).isoformat(timespec="milliseconds")

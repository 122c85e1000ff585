"""The findings of all recordings, as `findings.csv` and as one page that needs nothing else."""

import csv
import math
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from meltwatch.analysis.findings import ODD_FROM
from meltwatch.analysis.results import PICTURE_SIDE, RecordingFinding, RecordingResult, ranked
from meltwatch.report import pictures
from meltwatch.report.document import file_stem
from meltwatch.report.templating import environment
from meltwatch_models.frames import Frame
from meltwatch_models.output import whole_file
from meltwatch_stream.files.spreadsheet import as_text
from meltwatch_stream.store import frames
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.queries import history

COLUMNS = (
    "recording", "rank", "first_frame", "last_frame", "rank_in_recording", "start_s", "end_s",
    "peak_frame", "kind", "strength", "peak_score", "reason", "layer", "track", "x_mm", "y_mm",
    "z_mm", "job", "run", "alarm",
)  # fmt: skip
MOST_SHOWN, MOST_PICTURED = 500, 100

_WIDE, _HIGH = 1000, 60


class _Mark(NamedTuple):
    """A finding on a timeline, in the chart's units."""

    rank: int
    x: float
    width: float
    reason: str
    is_numbered: bool
    is_whole: bool


def report_path(folder: Path, job: str, run: str) -> Path:
    """The run's last part keeps apart jobs whose names differ only in signs or letter case."""
    return folder / "reports" / f"{file_stem(job)}-{run.rpartition('-')[2]}.html"


def write_findings(folder: Path, results: Sequence[RecordingResult]) -> None:
    with (
        whole_file(folder / "findings.csv") as draft,
        draft.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for row in finding_rows(results):
            writer.writerow(as_text(c) if isinstance(c, str) else c for c in row.values())


def finding_rows(results: Sequence[RecordingResult]) -> Iterator[dict[str, object]]:
    """The rows of `findings.csv`."""
    counts = dict.fromkeys((each.run for each in results), 0)
    for rank, (result, finding) in enumerate(ranked(results), 1):
        counts[result.run] += 1
        own = {"rank": rank, "rank_in_recording": counts[result.run]}
        own |= {name: getattr(result, name) for name in ("recording", "job", "run")}
        yield {
            name: own.get(name, getattr(finding, name, getattr(finding.context, name, None)))
            for name in COLUMNS
        }


def write_index(
    folder: Path, db: Db, results: Sequence[RecordingResult], failed: Mapping[str, str]
) -> None:
    found, by_run = ranked(results), {each.run: each for each in results}
    ranks = {id(finding): rank for rank, (_, finding) in enumerate(found, 1)}

    def best_rank(result: RecordingResult) -> float:
        return ranks[id(result.findings[0])] if result.findings else math.inf

    template = environment("meltwatch.analysis").get_template("index.html")
    page = template.render(
        results=sorted(results, key=best_rank),
        found=found,
        failed=failed,
        strips=[_strip(db, *each, by_run) for each in found[:MOST_PICTURED]],
        thumbnail=lambda result: _pictures([("", _kept(db, result.run, result.usual_frame))], 120),
        timeline=lambda result: _timeline(result, ranks),
        report=lambda result: report_path(Path(), result.job, result.run).as_posix(),
        has_card=lambda result: (folder / "models" / f"{result.model}.html").exists(),
        folder=folder,
        most_shown=MOST_SHOWN,
        version=version("meltwatch"),
    )
    with whole_file(folder / "index.html") as draft:
        draft.write_text(page, "utf-8")


def _strip(
    db: Db,
    result: RecordingResult,
    finding: RecordingFinding,
    by_run: Mapping[str, RecordingResult],
) -> list[tuple[str, str]]:
    """A usual frame, and the kept frame that is nearest to the finding's oddest."""
    within = history.kept(db, result.run, finding.first_frame, finding.last_frame, most=2000)
    if not within:
        return []
    worst = min((each.seq for each in within), key=lambda seq: abs(seq - finding.peak_frame))
    usual = by_run[finding.peer or result.run]
    if result.reference_picture:
        first: tuple[str, Frame | None] = "the reference", result.reference_picture.unpack()
    else:
        caption = usual.job if finding.peer else "usual" if usual.usual else "least odd"
        first = caption, _kept(db, usual.run, usual.usual_frame)
    return _pictures([first, (f"frame {worst}", _kept(db, result.run, worst))], PICTURE_SIDE)


def _kept(db: Db, run: str, seq: int | None) -> Frame | None:
    """None if the quota has taken it since."""
    return (
        frames.read(db, run, seq)
        if seq is not None and history.kept(db, run, seq, seq, 1)
        else None
    )


def _pictures(chosen: Sequence[tuple[str, Frame | None]], side: int) -> list[tuple[str, str]]:
    """Captions and pictures, on one scale of colours."""
    small = {name: pictures.shrunk(frame, side) for name, frame in chosen if frame is not None}
    coloured = pictures.on_one_scale(list(small.values())) if small else []
    return list(zip(small, map(pictures.data_url, coloured), strict=True))


def _timeline(result: RecordingResult, ranks: Mapping[int, int]) -> dict[str, object]:
    """SVG paths and boxes. Strength goes up by its logarithm, alike for all recordings."""

    def height(strength: float) -> float:
        return _HIGH * min(1, 0.02 + math.log1p(strength / 2) / math.log1p(4 * ODD_FROM))

    step, per_s = _WIDE / len(result.strengths), _WIDE / result.duration_s
    bars = "".join(
        f"M{place * step:.1f},{_HIGH}v-{height(strength):.1f}h{step:.2f}V{_HIGH}z"
        for place, strength in enumerate(result.strengths)
        if strength is not None
    )
    marks: list[_Mark] = []
    for each in result.findings[:MOST_SHOWN]:
        x, width = each.start_s * per_s, max((each.end_s - each.start_s) * per_s + step, 3)
        apart = all(abs(m.x + m.width / 2 - x - width / 2) > 24 for m in marks if m.is_numbered)
        marks.append(
            _Mark(
                ranks[id(each)], round(x, 1), round(width, 1), each.reason, apart, bool(each.peer)
            )
        )
    spacing_s = 10 ** math.floor(math.log10(result.duration_s / 2))
    spacing_s *= next(n for n in (0.5, 1, 2, 5) if result.duration_s / (n * spacing_s) <= 10)
    ticks_s = [n * spacing_s for n in range(int(0.97 * result.duration_s / spacing_s) + 1)]
    unit = (1, "s") if result.fps else (result.frames / result.duration_s, "")
    return {
        "bars": bars,
        "marks": marks,
        "pauses": [
            (first * per_s, (last - first) * per_s) for first, last in result.pauses_s[:500]
        ],
        "ticks": [(each * per_s, f"{each * unit[0]:,.6g} {unit[1]}") for each in ticks_s],
    }

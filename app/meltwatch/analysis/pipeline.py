"""The steps of an analysis: find the recordings, judge the new ones, and write the findings."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2
from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from meltwatch.analysis.judging import Judging
from meltwatch.analysis.page import report_path, write_findings, write_index
from meltwatch.analysis.peers import with_peer_findings
from meltwatch.analysis.planning import Found, Opened, Planned, find, free_name, storable
from meltwatch.analysis.results import RecordingFinding, RecordingResult, ranked, stored_results
from meltwatch.analysis.storing import store
from meltwatch.analysis.workers import Progress, Workers
from meltwatch.report.document import write_report
from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import recordings, runs
from meltwatch_stream.store.folder import DATABASE, DataFolder
from meltwatch_stream.store.recordings import KnownRecording
from meltwatch_training.studies.settings import Machines

UNFINISHED = "unfinished"
_AT_ONCE = 64
"""Recordings whose timelines are in memory at a time."""


@dataclass
class Analysis:
    """What a data folder holds after an analysis, with the recordings of earlier ones."""

    folder: Path
    recordings: list[RecordingResult] = field(default_factory=list)
    analysed: list[str] = field(default_factory=list)
    """The jobs that were made or replaced this time."""
    unchanged: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    """Each recording that could not be analysed, and why."""
    warnings: list[str] = field(default_factory=list)

    @property
    def findings(self) -> list[tuple[RecordingResult, RecordingFinding]]:
        """The strongest first."""
        return ranked(self.recordings)


def analyze_recordings(
    places: Sequence[Path | str],
    out: Path | str,
    settings: Settings | None = None,
    reference: Path | str | None = None,
    fps: float | None = None,
    machines: Machines | None = None,
    progress: Progress = lambda *_: None,
) -> Analysis:
    """Make `out` a data folder with a job for each recording, `findings.csv` and `index.html`.

    Recordings are judged by the `reference`, else by the model in `settings`, else each by itself.
    """
    analysis, settings = Analysis(Path(out)), settings or Settings()
    progress("Looking for recordings", 0, 0)
    found = list(_find_all(places, analysis))
    if not found:
        raise InputError("; ".join(analysis.failed.values()) or "name at least one recording")
    _check_out(analysis.folder, places)
    references = find(Path(reference)) if reference else []
    if settings.device == "auto":  # decoding takes the time, and workers would share one GPU
        settings = settings.model_copy(update={"device": "cpu"})
    loader, folder = RecipeLoader(settings), DataFolder(out, create=True)
    with _alone_in(folder):
        workers = Workers(folder.path / UNFINISHED, machines or Machines(), progress)
        judging, seen = Judging(folder, settings, loader, workers), dict[str, str]()
        region = judging.recipe.camera.region
        if references:
            judging.refer_to([Opened.of(r, fps, region) for r in references])
        for start in range(0, len(found), _AT_ONCE):
            with ThreadPoolExecutor(workers.cores) as pool:
                some = found[start : start + _AT_ONCE]
                opening = [pool.submit(Opened.of, each, fps, region) for each in some]
                opened: list[Opened] = []
                for each, future in zip(some, opening, strict=True):
                    progress("Opening recordings", start + len(opened), len(found))
                    with _going_on(analysis, each):
                        opened.append(future.result())
            for judged in judging.judge(list(_new(folder, opened, judging, seen, analysis))):
                with _going_on(analysis, judged.opened.found):
                    result = store(folder, judged, settings)
                    _report(folder, judged.known)
                    analysis.analysed.append(result.job)
                    analysis.warnings += filter(None, [result.problem])
                workers.forget(judged.basis)
        progress("Writing the findings", 0, 0)
        with folder.reading() as db:
            analysis.recordings = with_peer_findings(stored_results(db))
            write_findings(folder.path, analysis.recordings)
            write_index(folder.path, db, analysis.recordings, analysis.failed)
        shutil.rmtree(workers.folder, ignore_errors=True)
    return analysis


def _check_out(out: Path, places: Sequence[Path | str]) -> None:
    if any(Path(place).resolve() == out.resolve() for place in places):
        raise InputError(
            f"--out {out} holds the recordings; name a new folder, which may lie in it"
        )
    for name in () if (out / DATABASE).exists() else ("index.html", "findings.csv", UNFINISHED):
        if (out / name).exists():
            raise InputError(f"{out / name} would be overwritten; name a new folder with --out")


def _find_all(places: Sequence[Path | str], analysis: Analysis) -> Iterator[Found]:
    for place in map(Path, places):
        with _going_on(analysis, Found(place, place.as_posix(), "")):
            yield from find(place)


@contextmanager
def _going_on(analysis: Analysis, found: Found) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError, FileNotFoundError) as error:
        analysis.failed[storable(found.shown)] = storable(str(error))


@contextmanager
def _alone_in(folder: DataFolder) -> Iterator[None]:
    with ExitStack() as stack:
        # While one connection stays open, closing another does not checkpoint the journal.
        if runs.had_camera(stack.enter_context(closing(folder.connect()))) or folder.is_monitored:
            raise InputError(f"{folder.path} belongs to a monitor; name another folder with --out")
        try:
            stack.enter_context(FileLock(folder.path / "analyze.lock", timeout=0))
        except Timeout:
            raise MeltwatchError(f"another analysis is using {folder.path}; wait for it") from None
        # The work is shared by recording and part; the libraries' own threads would only spin.
        stack.enter_context(threadpool_limits(1))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        # Or a thread that has decoded a frame waits 5 ms for one that is storing.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.0001)
        yield


def _new(
    folder: DataFolder,
    opened: Sequence[Opened],
    judging: Judging,
    seen: dict[str, str],
    analysis: Analysis,
) -> Iterator[Planned]:
    """Those that the folder does not have yet, or has as they were judged in another way."""
    with folder.reading() as db:
        taken = recordings.job_names(db)
    for each in opened:
        shown, source = each.found.shown, storable(str(each.found.path.absolute()))
        if (twin := seen.get(each.digest)) is not None:
            analysis.warnings += [f"{shown} is a copy of {twin}, and left out"] * (twin != shown)
            continue
        seen[each.digest], basis = shown, judging.basis_of(each)
        with folder.writing() as db:
            if known := recordings.by_digest(db, each.digest):
                recordings.note_source(db, known.run, source)
            is_archived = known is not None and recordings.is_archived(db, known.job)
        if known and (known.basis == basis or is_archived):
            analysis.unchanged.append(known.job)
            if not report_path(folder.path, known.job, known.run).exists():
                _report(folder, known)
            continue
        run, job = known[:2] if known else (each.new_run, free_name(each.found.name, taken))
        taken.add(job)
        yield Planned(each, KnownRecording(run, job, each.digest, None, source), basis)


def _report(folder: DataFolder, known: KnownRecording) -> None:
    write_report(folder, known.job, report_path(folder.path, known.job, known.run))

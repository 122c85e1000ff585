"""Inspection results as labels: findings, and the regions in which nothing else was found."""

from collections import Counter
from datetime import datetime
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_stream.review.fetching import fetch_frames
from meltwatch_stream.review.inspection_file import InspectedRegion, Placement, read_regions
from meltwatch_stream.store import frames as kept
from meltwatch_stream.store import job_totals, kinds, log
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labels import GOOD, Label
from meltwatch_stream.store.queries.findings import add_unseen
from meltwatch_stream.store.queries.waypoints import Waypoints

MAX_RANGES = 500_000
MAX_NEW_KINDS = 100


class Match(Struct, frozen=True):
    """The frames that one row of the file covers."""

    line: int
    job: str
    label: str
    frames: int
    with_pixels: int


class Inspection(Struct, frozen=True):
    rows: list[Match]
    warnings: list[str]
    number: int | None = None
    """The label set, for undoing it; None for a preview."""
    new_kinds: tuple[str, ...] = ()

    def __str__(self) -> str:
        findings = [row for row in self.rows if row.label != GOOD and row.frames]
        regions = [row for row in self.rows if row.label == GOOD and row.frames]
        counts = Counter(row.label for row in findings)
        listed = ", ".join(f"{count} {kind}" for kind, count in counts.most_common()) or "none"
        text = (
            f"findings: {listed} ({sum(row.with_pixels > 0 for row in findings)} "
            f"with pixels); inspected regions: {len(regions)}, with the pixels of "
            f"{sum(row.with_pixels for row in regions)} frames"
        )
        if self.new_kinds:
            text += f"; new kinds of defect: {', '.join(self.new_kinds)}"
        if self.number is None:
            return f"{text}. Nothing was stored."
        return f"label set {self.number}: {text}. `meltwatch label undo {self.number}` undoes it."


def preview_inspection(folder: DataFolder, table: Path, placement: Placement) -> Inspection:
    """What an import would label."""
    with folder.reading() as db:
        result, _, slips, _ = _match(db, table, placement)
    return replace(result, warnings=result.warnings + slips)


def import_inspection(
    folder: DataFolder,
    table: Path,
    placement: Placement,
    skip_unmatched: bool = False,
    actor: log.Actor | None = None,
    new_kind: bool = False,
) -> Inspection:
    """Store a file's results as one label set.

    A row that matches no frame stops it, unless `skip_unmatched`: with a wrong offset the pores
    would be missed, and their frames labelled good. So does a label that looks like a mistake
    for another, unless `new_kind`.
    """
    with folder.reading() as db:
        result, found, slips, _ = _match(db, table, placement)
    if slips and not new_kind:
        raise InputError(f"{table}, {slips[0]}. Nothing was stored")
    if not found or not (skip_unmatched or all(row.frames for row in result.rows)):
        raise InputError(
            f"{table}: {result.warnings[0]}. Nothing was stored; check --offset and --tolerance "
            f"with --preview{', or give --skip-unmatched' if found else ''}"
        )
    fetch_frames(folder, found)
    with folder.reading() as db:  # anew, since kept frames are placed more exactly
        result, found, _, unmatched = _match(db, table, placement)
    offset = f", offset {placement.offset_mm} mm" if any(placement.offset_mm) else ""
    note = f"{table.name}{offset}, tolerance {placement.tolerance_mm:g} mm"
    labels.settle(folder)
    with folder.reading() as db:
        for number in labels.sets_in_force(db, note):
            if set(labels.of_set(db, number)) == set(found):
                repeat = f"these results were already imported, as label set {number}"
                return replace(result, number=number, warnings=[*result.warnings, repeat])

    def note_unseen(db: Db, number: int) -> None:
        for each in unmatched:
            if each.label != GOOD:
                add_unseen(db, number, each.line, each.job, each.label, each.bounds)

    actor = actor or log.Actor.local()
    number = labels.add_many(folder, actor, "inspection", note, found, note_unseen)
    return replace(result, number=number)


def _match(
    db: Db, table: Path, placement: Placement
) -> tuple[Inspection, list[Label], list[str], list[InspectedRegion]]:
    """What the file matches, its labels, its likely slips, and the rows that match nothing."""
    waypoints_of = cache(lambda job: Waypoints(db, job))

    @cache
    def span_of(job: str) -> tuple[int, int]:
        layers = job_totals.layers(db, job_totals.job(db, job).name)
        if not layers:
            raise InputError(f"job {job} has no frames")
        return min(each.first_us for each in layers), max(each.last_us for each in layers)

    regions, ignored = read_regions(table, placement, span_of)
    rows, found, unmatched = [], [], []
    for number, region in enumerate(regions, 1):
        ranges, with_pixels = waypoints_of(region.job).within(region.bounds)
        somewhere = 0 if region.label == GOOD else number
        found += [Label(*each, region.label, somewhere) for each in ranges]
        if len(found) > MAX_RANGES:
            raise InputError(
                f"{table} covers over {MAX_RANGES:,} ranges of frames by line {region.line}; "
                "split it, or narrow its rows by layer or z"
            )
        frames = sum(last - first + 1 for _, first, last in ranges)
        rows.append(Match(region.line, region.job, region.label, frames, with_pixels))
        unmatched += [] if ranges else [region]
    warnings = []
    if unmatched:
        first, more = unmatched[0], len(unmatched) - 1
        why = _why_unmatched(first, waypoints_of(first.job))
        warnings.append(f"line {first.line} matches no frame ({why})")
        warnings[0] += f", and neither do {more} more" if more else ""
    if cropped := {e.somewhere for e in found if e.somewhere and kept.count_cropped(db, *e[:3])}:
        warnings.append(
            f"{len(cropped)} of the findings have frames that were cropped for want of room; "
            "they can be reviewed, but do not train"
        )
    if ignored:
        warnings.append(f"these columns are ignored: {', '.join(ignored)}")
    if all(region.label != GOOD for region in regions):
        warnings.append("no row has the label 'inspected', so no frame becomes good")
    new_kinds, slips = _new_kinds(regions, kinds.known(db))
    return Inspection(rows, warnings, new_kinds=tuple(new_kinds)), found, slips, unmatched


def _new_kinds(regions: list[InspectedRegion], known: list[str]) -> tuple[list[str], list[str]]:
    """Of two new spellings, the rarer is taken for the slip."""
    counts = Counter(region.label for region in regions if region.label not in known)
    if len(counts) > MAX_NEW_KINDS:
        raise InputError(
            f"the label column names {len(counts)} new kinds of defect, and up to {MAX_NEW_KINDS} "
            "are taken; move ids and remarks to another column"
        )
    lines = {region.label: region.line for region in reversed(regions)}
    new: list[str] = []
    slips = []
    for label, _ in counts.most_common():
        try:
            kinds.refuse_slip(label, known + new)
        except InputError as error:
            slips.append(f"line {lines[label]}: {error}")
        new.append(label)
    return new, slips


def _why_unmatched(region: InspectedRegion, waypoints: Waypoints) -> str:
    for axis, (low, high) in region.bounds.items():
        if (extent := waypoints.extent(axis)) is None:
            return f"the context of job {region.job} had no {axis}"
        if high < extent[0] or low > extent[1]:
            ends = (_time(end) if axis == "time" else f"{end:g}" for end in extent)
            return f"job {region.job} has {axis} from {' to '.join(ends)}"
    return "the laser was never on just there"


def _time(t_us: float) -> str:
    return datetime.fromtimestamp(t_us / 1e6).astimezone().isoformat(" ", "seconds")

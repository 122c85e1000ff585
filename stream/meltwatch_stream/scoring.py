"""Scoring stored frames, exactly as the monitor would."""

import csv
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np

from meltwatch_models.devices import MAX_BATCH
from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, naming
from meltwatch_models.model import Model
from meltwatch_models.output import whole_file
from meltwatch_models.threaded import map_ahead
from meltwatch_stream.files.spreadsheet import as_text
from meltwatch_stream.judging.geometry import Geometry, Measured
from meltwatch_stream.measures import POOL_MEASURES
from meltwatch_stream.messages import Pool
from meltwatch_stream.settings.schema import PoolSettings
from meltwatch_stream.sources.opening import open_reader
from meltwatch_stream.sources.reader import FrameReader

COLUMNS = ("file", "frame", "score", "defect", "class", "novelty", "verdict")
_POOL_FIELDS = (*(name for name in POOL_MEASURES if name != "cooling_rate"), "x", "y", "unit")
"""A file says nothing of the feed, so there is no cooling rate."""
_TOGETHER, _TOGETHER_PIXELS = 32, 4 * 2**20
_Prepared = tuple[tuple[str, int], Floats, Measured]


@dataclass(frozen=True, slots=True)
class Scored:
    """One frame. `score` is None where its values lie far outside the model's trained range."""

    file: str
    frame: int
    score: float | None
    defect: bool | None
    defect_class: str | None
    novelty: float | None
    pool: Measured | None = None
    """Its measures, or why it has none."""


def score_frames(
    model: Model,
    source: Path | str,
    progress: Callable[[str, int, int], None] = lambda *_: None,
    pool: PoolSettings | None = None,
) -> Iterator[Scored]:
    """Score a folder of frames, an image, a video or a recording, in bounded memory."""
    with (
        closing(open_reader(Path(source))) as reader,
        _read_ahead(model, reader, pool or PoolSettings()) as prepared,
    ):
        length, any_fit, misfit = reader.length or 0, False, ""
        for start in range(0, length, MAX_BATCH):
            progress("Scoring", start, length)
            names, batch, pools = zip(*islice(prepared, MAX_BATCH), strict=True)
            said = model.judge(np.concatenate(batch))
            any_fit = any_fit or any(map(model.in_range, said.peaks))
            misfit = misfit or model.range_misfit(said.peaks[0])
            for at, ((file, frame), defect) in enumerate(zip(names, said.verdicts, strict=True)):
                if defect is None:
                    yield Scored(file, frame, None, None, None, None)
                    continue
                kind, novelty = said.kinds[at], said.novelties[at] if said.novelties else None
                yield Scored(
                    file,
                    frame,
                    said.scores[at],
                    defect,
                    kind if defect else None,
                    novelty,
                    pools[at],
                )
        if not any_fit:
            raise InputError(f"{source}: {misfit}")


def write_scores(rows: Iterator[Scored], path: Path) -> Counter[str]:
    """Write a CSV, whole or not at all, and count its verdicts."""
    counts = Counter({"ok": 0, "defect": 0, "unknown": 0})
    with whole_file(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow((*COLUMNS, *_POOL_FIELDS, "pool_problem"))
        for row in rows:
            verdict = "unknown" if row.defect is None else "defect" if row.defect else "ok"
            defect = None if row.defect is None else int(row.defect)
            writer.writerow(
                (
                    as_text(row.file),
                    row.frame,
                    row.score,
                    defect,
                    as_text(row.defect_class),
                    row.novelty,
                    verdict,
                    *(getattr(row.pool, name, None) for name in _POOL_FIELDS),
                    None if isinstance(row.pool, Pool) else row.pool,
                )
            )
            counts[verdict] += 1
    return counts


@contextmanager
def _read_ahead(
    model: Model, reader: FrameReader, pool: PoolSettings
) -> Iterator[Iterator[_Prepared]]:
    """Frames are read in short runs, since measuring them one by one takes ten times as long."""
    indices, prepare = range(reader.length or 0), partial(_prepare, model, reader, pool)
    pixels = math.prod(model.info.preparation.frame_size or (1024, 1024))
    step = max(1, min(_TOGETHER, _TOGETHER_PIXELS // pixels))
    runs = [indices[start : start + step] for start in indices[::step]]
    if reader.in_order:
        yield chain.from_iterable(map(prepare, runs))
        return
    with map_ahead(prepare, runs) as prepared:
        yield chain.from_iterable(prepared)


def _prepare(model: Model, reader: FrameReader, pool: PoolSettings, run: range) -> list[_Prepared]:
    frames, names, images, pools = [], [], [], []
    for index in run:
        frames.append(reader.frame(index))
        names.append(reader.name(index))
        with naming(names[-1][0]):
            images.append(model.prepare(frames[-1:], reader.capture))
    for (size, _), alike in groupby(frames, lambda frame: (frame.shape, frame.dtype)):
        pools += Geometry(size, pool).measure(list(alike), reader.full_scale)
    return list(zip(names, images, pools, strict=True))

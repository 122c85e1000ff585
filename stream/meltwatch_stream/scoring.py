"""Scoring stored frames, exactly as the monitor would."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from meltwatch_models.devices import MAX_BATCH
from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, naming
from meltwatch_models.model import Model
from meltwatch_models.output import whole_file
from meltwatch_models.threaded import map_ahead
from meltwatch_stream.files.spreadsheet import as_text
from meltwatch_stream.sources.opening import open_reader
from meltwatch_stream.sources.reader import FrameReader

COLUMNS = ("file", "frame", "score", "defect", "class", "novelty", "verdict")
_Prepared = tuple[tuple[str, int], Floats]


@dataclass(frozen=True, slots=True)
class Scored:
    """One frame. `score` is None where its values lie far outside the model's trained range."""

    file: str
    frame: int
    score: float | None
    defect: bool | None
    defect_class: str | None
    novelty: float | None


def score_frames(
    model: Model, source: Path | str, progress: Callable[[str, int, int], None] = lambda *_: None
) -> Iterator[Scored]:
    """Score a folder of frames, an image, a video or a recording, in bounded memory."""
    with closing(open_reader(Path(source))) as reader, _read_ahead(model, reader) as prepared:
        length, any_fit, misfit = reader.length or 0, False, ""
        for start in range(0, length, MAX_BATCH):
            progress("Scoring", start, length)
            names, batch = zip(*islice(prepared, MAX_BATCH), strict=True)
            said = model.judge(np.concatenate(batch))
            any_fit = any_fit or any(map(model.in_range, said.peaks))
            misfit = misfit or model.range_misfit(said.peaks[0])
            for at, ((file, frame), defect) in enumerate(zip(names, said.verdicts, strict=True)):
                if defect is None:
                    yield Scored(file, frame, None, None, None, None)
                    continue
                kind, novelty = said.kinds[at], said.novelties[at] if said.novelties else None
                yield Scored(
                    file, frame, said.scores[at], defect, kind if defect else None, novelty
                )
        if not any_fit:
            raise InputError(f"{source}: {misfit}")


def write_scores(rows: Iterator[Scored], path: Path) -> Counter[str]:
    """Write a CSV, whole or not at all, and count its verdicts."""
    counts = Counter({"ok": 0, "defect": 0, "unknown": 0})
    with whole_file(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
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
                )
            )
            counts[verdict] += 1
    return counts


@contextmanager
def _read_ahead(model: Model, reader: FrameReader) -> Iterator[Iterator[_Prepared]]:
    indices, prepare = range(reader.length or 0), partial(_prepare, model, reader)
    if reader.in_order:
        yield map(prepare, indices)
        return
    with map_ahead(prepare, indices) as prepared:
        yield prepared


def _prepare(model: Model, reader: FrameReader, index: int) -> _Prepared:
    frame, name = reader.frame(index), reader.name(index)
    with naming(name[0]):
        return name, model.prepare([frame], reader.capture)

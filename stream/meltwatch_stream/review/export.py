"""The labelled frames of a data folder, as an ordinary data set."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from msgspec import Struct

from meltwatch_stream.files.frame_sets import whole_folder, write_frame, write_listing
from meltwatch_stream.review.queue import Item
from meltwatch_stream.store import frames, recipes
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling.labelled import (
    capture_of,
    labelled_frames,
    of_one_setup,
    one_per_finding,
)


class Exported(Struct, frozen=True):
    frames: dict[str, int]
    other_setup: int
    """Left out, since their size or camera settings differ from the newest frame's."""

    def __str__(self) -> str:
        classes = ", ".join(f"{count} {label}" for label, count in self.frames.items())
        left_out = f"; left out {self.other_setup} of another size or camera setting"
        return f"exported {classes}{left_out if self.other_setup else ''}"


def export_labels(
    folder: DataFolder,
    out: Path,
    recipe: str | None = None,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> Exported:
    """Write a recipe's labelled frames into the new folder `out`, with their `labels.csv`."""
    with folder.reading() as db:
        name, _ = recipes.choice(db, recipe)
        found = one_per_finding(list(labelled_frames(db, name)))
    alike = of_one_setup(found, name)

    with whole_folder(out) as draft, closing(folder.reader()) as db:

        def rows() -> Iterator[dict[str, object]]:
            for done, each in enumerate(alike):
                progress("Writing frames", done, len(alike))
                stem = f"frames/{each.run}-{each.seq:09d}"
                yield {
                    "file": write_frame(draft, stem, frames.read(db, each.run, each.seq)),
                    "label": each.label,
                    "group": each.group,
                    "run": each.run,
                    "seq": each.seq,
                    "t_us": each.t_us,
                    "origin": each.origin,
                    "kept_as": each.reason,
                    "misclassified": int(each.mistake),
                }

        write_listing(draft, rows(), capture_of(alike))
    return Exported(dict(Counter(each.label for each in alike)), len(found) - len(alike))


def export_queue(folder: DataFolder, items: list[Item], out: Path) -> None:
    """Write pictures to look at: 8-bit, each stretched to full contrast, named by place in line."""
    with whole_folder(out) as draft, folder.reading() as db:
        for place, item in enumerate(items, 1):
            frame = frames.read(db, item.run, item.seq)
            picture = cv2.normalize(frame, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
            write_frame(draft, f"{place:03d} {item.run} {item.seq}", picture)

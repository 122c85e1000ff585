"""The original training set: finding it in the data folder, or supplying it."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from meltwatch_models.errors import InputError
from meltwatch_models.frames import naming
from meltwatch_models.model import Model
from meltwatch_models.threaded import map_ahead
from meltwatch_stream.files.frame_sets import LABELS_FILE, whole_folder, write_frame, write_listing
from meltwatch_stream.store import originals
from meltwatch_stream.store.folder import DataFolder
from meltwatch_training.arrays import Progress, silent
from meltwatch_training.data.dataset import Dataset, load_dataset
from meltwatch_training.data.provenance import on_card, stored_label
from meltwatch_training.data.survey import frame_digest


def supply_original(
    folder: DataFolder, model: Model, data: Sequence[Path], progress: Progress = silent
) -> list[str]:
    """Copy `data` into the data folder as a model's original set, and return any warning."""
    dataset = load_dataset(*data).with_good(model.info.classes[0])
    missing = on_card(model, "digests")
    sampled = len(missing)

    def take_in(draft: Path, number: int) -> dict[str, str]:
        example = dataset.examples[number]
        frame = example.read()
        with naming(example.name):
            model.check([frame])
        missing.discard(frame_digest(frame))
        file = write_frame(draft, f"{number:07d}", frame)
        return {"file": file, "label": stored_label(example, dataset), "group": example.group}

    place = originals.place(folder, model.id)
    fresh = place.with_suffix(".new")  # an earlier set stays until this one is whole
    shutil.rmtree(fresh, ignore_errors=True)
    with (
        whole_folder(fresh) as draft,
        map_ahead(partial(take_in, draft), range(len(dataset))) as taken,
    ):
        rows = []
        for row in taken:
            rows.append(row)
            progress("Taking in the original set", len(rows), len(dataset))
        write_listing(draft, rows, dataset.capture)
    shutil.rmtree(place, ignore_errors=True)
    fresh.rename(place)
    warning = f"The supplied set lacks about {len(missing) / max(sampled, 1):.0%} of the frames"
    return [f"{warning} that model {model.id} was trained on."] if missing else []


def forgo_original(folder: DataFolder, model: str) -> None:
    """Remember, for the timer's sake, that this model's successors do without its original set."""
    place = originals.place(folder, model)
    if not place.exists():
        with whole_folder(place) as draft:
            (draft / "none.txt").write_text("Retrained --without-original.\n", "utf-8")


def load_original(folder: DataFolder, model: str) -> Dataset | None:
    """A model's original set, or None if it was forgone."""
    place = originals.place(folder, model)
    if not place.exists():
        raise InputError(
            "the data folder lacks the original training set, and a model of the corrections "
            f"alone would forget what that taught; {originals.how_to_supply(model)}",
            "no_original_set",
        )
    return load_dataset(place) if (place / LABELS_FILE).exists() else None

"""Which frames a model was trained on: as its card says, and as listed beside its file."""

from pathlib import Path
from typing import Literal

from meltwatch_models.model import Model
from meltwatch_stream.store import originals
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.example import Example


def on_card(model: Model, field: Literal["groups", "digests"]) -> set[str]:
    """What a model's card lists about its training frames."""
    data = model.info.card.get("data")
    listed = data.get(field) if isinstance(data, dict) else None
    return set(map(str, listed)) if isinstance(listed, list) else set()


def list_original(model_file: Path, model: Model, dataset: Dataset) -> None:
    """Name a model's training files beside it, so that a data folder can take them in."""
    listed = [
        originals.Listed(str(each.file.absolute()), stored_label(each, dataset), each.group)
        for each in {each.file: each for each in dataset.examples}.values()  # a stack once
        if each.file
    ]
    if listed:
        capture = dataset.capture.model_dump(mode="json")
        originals.write_list(model_file, originals.FrameList(model.id, capture, listed))


def stored_label(example: Example, dataset: Dataset) -> str:
    return GOOD if example.label == dataset.classes[0] else example.label

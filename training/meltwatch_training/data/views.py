"""Bringing frames from before and after a new baseline into one view."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from meltwatch_models.frames import Frame
from meltwatch_models.view import ViewChange
from meltwatch_stream.store import models
from meltwatch_stream.store.folder import DataFolder
from meltwatch_training.data.example import Example


class Views:
    """The views of a data folder's models, against the view of the model `present`.

    A retrained model is trained in its parent's view, and a baseline moves that view on. Between
    models that have no common ancestor nothing is known, so their frames stay as they are.
    """

    def __init__(self, folder: DataFolder, present: str | None) -> None:
        self._folder, self._present = folder, present
        self._known: dict[str, tuple[str, ViewChange, ViewChange]] = {}

    def change(self, model: str | None, as_trained: bool = False) -> ViewChange | None:
        """How the frames that `model` judged, or else was trained on, differ from present ones."""
        if model is None or self._present is None or (model == self._present and not as_trained):
            return None
        (root, trained, judged), (own_root, _, present) = map(self._of, (model, self._present))
        view = trained if as_trained else judged
        return view.since(present) if root == own_root and view != present else None

    def _of(self, model: str) -> tuple[str, ViewChange, ViewChange]:
        """A model's first ancestor, and against that its trained view and the one it judges in."""
        if model not in self._known:
            self._known[model] = root, trained, _ = model, ViewChange(), ViewChange()
            with self._folder.reading() as db:
                made = models.last_retraining(db, "model", model)
            if made and made.parent:
                root, trained, judged = self._of(made.parent)
                if made.basis != models.BASELINE:
                    trained = judged
                elif baseline := self._folder.registry.load(model).info.baseline:
                    judged = trained.since(ViewChange().since(baseline))
                self._known[model] = root, trained, judged
        return self._known[model]


def in_present_view(example: Example, change: ViewChange | None) -> Example:
    if change is None:
        return example
    return replace(example, read=partial(_read, example.read, change), file=None)


def _read(read: Callable[[], Frame], change: ViewChange) -> Frame:
    return change.undo(read())

"""Scoring live frames with a shadow model, whose flags go nowhere but the review queue."""

from collections import Counter
from collections.abc import Iterator, Sequence

from meltwatch_models.errors import InputError
from meltwatch_stream.recording.window import JudgedBatch
from meltwatch_stream.store import models
from meltwatch_stream.store.folder import DataFolder

MOST_PER_TURN = 10
"""With 100 turns a second, a faster camera's frames are sampled down to 1,000 a second."""


class Shadow:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], Counter[str]] = {}

    def disputed(self, batches: Sequence[JudgedBatch]) -> Iterator[tuple[JudgedBatch, int]]:
        """The frames on which the shadow model and the active one disagree."""
        recipe = batches[-1].recipe
        if recipe.shadow is None or recipe.model is None:
            return
        judged = [
            (batch, index, frames[index])
            for batch in batches
            if batch.recipe is recipe and (frames := batch.frames)
            for index, message in enumerate(batch.verdicts.messages)
            if message.defect is not None
        ]
        judged = judged[:: len(judged) // MOST_PER_TURN + 1]
        if not judged:
            return
        try:
            scores = recipe.shadow.predict([frame for *_, frame in judged]).score
        except InputError:  # outside the shadow model's range: it has no opinion to compare
            return
        counts = self._counts.setdefault((recipe.shadow.id, recipe.model.id), Counter())
        counts["frames"] += len(judged)
        for (batch, index, _), score in zip(judged, scores, strict=True):
            flags = bool(score >= recipe.shadow.info.threshold)
            if flags != batch.verdicts.messages[index].defect:
                counts["only_shadow" if flags else "only_active"] += 1
                yield batch, index

    def save(self, folder: DataFolder) -> None:
        if not self._counts:
            return
        with folder.writing() as db:
            for (shadow, active), counts in self._counts.items():
                models.count_shadowing(db, shadow, active, counts)
        self._counts.clear()

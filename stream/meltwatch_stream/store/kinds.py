"""The kinds that labels name, and telling a new kind from a slip of the finger."""

import json
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_stream.store import recipes
from meltwatch_stream.store.folder import Db, get_state, registry_of, set_state
from meltwatch_stream.store.labelling.labels import GOOD, MEANS_GOOD, class_name

_FIRST = (GOOD, "stubbing", "dripping")
_MAY_MEAN_GOOD = ("0", "0k", "o", "k", "no", "false", "fine", "clean", "accept", "accepted")
_ALIKE = 0.75
_KEYS = 10


def known(db: Db, without_set: int = 0) -> list[str]:
    """The usual kinds, those of labels that were not undone, and the active model's."""
    labelled = db.execute(
        """SELECT label FROM labels JOIN label_sets ON label_sets.id = label_set GROUP BY label
           HAVING max(undone_us IS NULL AND label_set != ?) ORDER BY min(labels.id)""",
        (without_set,),
    )
    kinds = [*_FIRST, *(label for (label,) in labelled)]
    with suppress(InputError):  # a damaged model must not keep anyone from labelling
        if model := recipes.choice(db)[1].model:
            kinds += _defects_of(registry_of(db).path(model))
    return list(dict.fromkeys(kinds))


def keys(db: Db) -> list[str]:
    """The kinds that the console's keys stand for, from key 0 on."""
    return list(json.loads(get_state(db, "keys", "[]")))


def give_keys(db: Db, kinds: Sequence[str]) -> list[str]:
    """A kind keeps its key. Only when none is left does one that is not in `kinds` give it up."""
    given = keys(db)
    for kind in (each for each in kinds if each not in given):
        if len(given) < _KEYS:
            given.append(kind)
        elif unused := [key for key, each in enumerate(given) if each not in kinds]:
            given[unused[0]] = kind
    set_state(db, "keys", json.dumps(given))
    return given


def likely_meant(label: str, kinds: Sequence[str]) -> str | None:
    """The one of `kinds` that `label` may be a mistake for; None if it is one, or like none."""
    if (name := class_name(label)) in kinds:
        return None
    if name in _MAY_MEAN_GOOD:
        return GOOD
    # Only those with its first letter: `defect` and `abnormal` are near words for good too.
    words = [word for word in MEANS_GOOD if word[0] == name[0]]
    words += (kind for kind in kinds if kind != GOOD)
    return next(map(class_name, get_close_matches(name, words, 1, _ALIKE)), None)


def refuse_slip(label: str, kinds: Sequence[str]) -> None:
    if meant := likely_meant(label, kinds):
        raise InputError(
            f"{label!r} would be a new kind of defect; did you mean {meant!r}? "
            "If it is new, add --new-kind"
        )


@lru_cache(maxsize=8)
def _defects_of(model: Path) -> tuple[str, ...]:
    return tuple(map(class_name, Model.load(model).info.classes[1:]))

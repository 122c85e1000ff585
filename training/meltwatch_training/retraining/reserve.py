"""Assigning labelled groups, once and for good, to training or to the promotion check."""

from collections import Counter
from collections.abc import Iterable

from meltwatch_models.model import Model
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling import groups
from meltwatch_stream.store.labelling.labelled import LabelledFrame
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_training.data.provenance import on_card

EARLY_RESERVE = 6
"""Every second group of a class is reserved until this many are, and later every fourth."""


def trained_on(model: Model, names: Iterable[str]) -> set[str]:
    """Those groups that a model's card lists. Export and `train` may put words in front."""
    endings = {
        name[start:]
        for name in on_card(model, "groups")
        for start in (0, *(place + 1 for place, sign in enumerate(name) if sign in " /"))
    }
    return endings.intersection(names)


def reserve_groups(
    folder: DataFolder, recipe: str, frames: list[LabelledFrame], models: list[Model]
) -> set[str]:
    """Assign the new groups in the order of time, and return all that are reserved.

    Only labels decide, never scores. A group that one of `models` has learned from is not
    reserved, and neither is any on day one, when there is no model.
    """
    classes: dict[str, set[str]] = {}
    for frame in sorted(frames, key=lambda each: each.t_us):
        classes.setdefault(frame.group, set()).add(frame.label)
    commonness = Counter(label for labels in classes.values() for label in labels)
    learned = set().union(*(trained_on(model, classes) for model in models))
    with folder.writing() as db:
        assigned = groups.assigned(db)
        reserved = {name for name, each in assigned.items() if each.reserved}
        own = [each for each in assigned.values() if each.recipe == recipe]
        totals = Counter(each.stratum for each in own)
        held = Counter(each.stratum for each in own if each.reserved)
        for name, labels in classes.items():
            if name in assigned:
                continue
            stratum = min(sorted(labels - {GOOD}), key=commonness.__getitem__, default=GOOD)
            if models and name not in learned:
                totals[stratum] += 1
                due = max(min(totals[stratum] // 2, EARLY_RESERVE), totals[stratum] // 4)
                if held[stratum] < due:
                    held[stratum] += 1
                    reserved.add(name)
            else:
                stratum = ""
            groups.assign(db, groups.AssignedGroup(name, recipe, stratum, name in reserved))
    return reserved

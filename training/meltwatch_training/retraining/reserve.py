"""Dealing labelled groups, once and for good, to training or to the gate."""

from collections import Counter
from collections.abc import Iterable

from meltwatch_models.model import Model
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling.labelled import LabelledFrame
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_training.data.provenance import on_card

EARLY_RESERVE = 6
"""Every second group of a class is reserved until this many are, and later every fourth."""


def trained_on(model: Model, groups: Iterable[str]) -> set[str]:
    """Those of `groups` that a model's card lists. Export and `train` may put words in front."""
    endings = {
        name[start:]
        for name in on_card(model, "groups")
        for start in (0, *(place + 1 for place, sign in enumerate(name) if sign in " /"))
    }
    return endings.intersection(groups)


def deal(
    folder: DataFolder, recipe: str, frames: list[LabelledFrame], models: list[Model]
) -> set[str]:
    """Deal the new groups in the order of time, and return all that are reserved.

    Only labels decide, never scores. A group that one of `models` has learned from is not
    reserved, and neither is any on day one, when there is no model.
    """
    classes: dict[str, set[str]] = {}
    for frame in sorted(frames, key=lambda each: each.t_us):
        classes.setdefault(frame.group, set()).add(frame.label)
    commonness = Counter(label for labels in classes.values() for label in labels)
    learned = set().union(*(trained_on(model, classes) for model in models))
    with folder.writing() as db:
        dealt = {row["name"]: row for row in db.execute("SELECT * FROM groups")}
        reserved = {name for name, row in dealt.items() if row["reserved"]}
        totals = Counter(row["stratum"] for row in dealt.values() if row["recipe"] == recipe)
        held = Counter(
            dealt[name]["stratum"] for name in reserved if dealt[name]["recipe"] == recipe
        )
        for name, labels in classes.items():
            if name in dealt:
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
            row = name, recipe, stratum, name in reserved
            db.execute("INSERT INTO groups VALUES (?, ?, ?, ?)", row)
    return reserved

"""How frames get their labels: from a `labels.csv`, from class folders, or by being good."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted, ns

from meltwatch_models.errors import InputError
from meltwatch_models.frames import FrameFile, count_frames, list_images
from meltwatch_stream.files.tables import find_table, read_rows
from meltwatch_stream.store.labelling.labels import GOOD, means_good, says_nothing

_ENOUGH_RUNS = 5
_RUN_NAME = re.compile(r"(?=.*\d).{3,}")
"""Such as TF032 or 2027-01-04, but not a class named 0 or 1."""

log = logging.getLogger("meltwatch")


class ListedFile(NamedTuple):
    """One listed frame. `label` and `group` are empty where they are not known."""

    path: Path
    label: str
    group: str = ""


def list_entries(place: Path, good: str | None = None) -> list[ListedFile]:
    """The files of a data folder, in natural order of their names."""
    return list_data([place], good)[0]


def list_data(places: Sequence[Path], good: str | None = None) -> list[list[ListedFile]]:
    """The files of each place. Recordings without labels are good, unless their names differ.

    In `ok/ dripping/`, or `ok.mp4 dripping.mp4`, the names are the classes.
    """

    def is_good(name: str) -> bool:
        return means_good(name) or name.casefold() == (good or "/").casefold()

    listed = [_list(place, is_good) for place in places]
    known = {entry.label.casefold() for entries in listed for entry in entries}
    bare = {
        number: _own_name(place, lambda name: is_good(name) or name.casefold() in known)
        for number, place in enumerate(places)
        if not any(entry.label for entry in listed[number])
    }
    are_classes = any(is_good(name) for name, _ in bare.values())
    by_folder = any(is_good(name) and not is_stem for name, is_stem in bare.values())
    for number, (name, is_stem) in bare.items():
        place, entries = places[number], listed[number]
        if is_stem and by_folder and not (is_good(name) or name.casefold() in known):
            name = place.resolve().parent.name
        is_named = are_classes or name.casefold() in known
        if not entries or not (is_named or all(count_frames(each.path) > 1 for each in entries)):
            raise _no_labels(place, name if entries else None)
        label = name if is_named else GOOD
        kind = "good" if is_good(label) else f"the defect '{label}', after its name"
        log.warning("%s has no labels, so all its frames are taken as %s", place, kind)
        listed[number] = [entry._replace(label=label) for entry in entries]
    return listed


def _list(place: Path, is_good: Callable[[str], bool]) -> list[ListedFile]:
    if not place.exists():
        raise InputError(
            f"{place} does not exist; name a folder of class folders or with labels.csv"
        )
    if not place.is_dir():
        if place.stem.lower() == "labels":
            raise InputError(f"{place} is not a folder; name the folder that holds it")
        FrameFile(place).close()  # says why it cannot be read
        return [ListedFile(place, "")]
    table = find_table(place, "labels")
    entries = _read_table(table) if table else _read_class_folders(place, is_good)
    is_meant_to_label = table or any(entry.label for entry in entries)
    entries = [each._replace(label="") if says_nothing(each.label) else each for each in entries]
    if is_meant_to_label and not any(entry.label for entry in entries):
        raise _no_labels(place)
    # Frames sorted into class folders keep their numbers, so names restore the capture order.
    return natsorted(entries, key=lambda entry: (entry.path.name, entry.path), alg=ns.IGNORECASE)


def _own_name(place: Path, is_class: Callable[[str], bool]) -> tuple[str, bool]:
    """The name that may be a place's class, and whether it is a file's and not a folder's."""
    place = Path(os.path.abspath(place))  # noqa: PTH100 - a link keeps its own name
    if place.is_dir():
        return place.name, False
    return (place.parent.name, False) if is_class(place.parent.name) else (place.stem, True)


def _no_labels(place: Path, name: str | None = None) -> InputError:
    all_good = f"; if they are all good, add --good '{name}'" if name else ""
    return InputError(
        f"{place} holds no labelled frames; put pictures, stacks or videos into one folder per "
        f"class (such as ok/ and dripping/), or list them in a labels.csv{all_good}"
    )


def _read_class_folders(folder: Path, is_good: Callable[[str], bool]) -> list[ListedFile]:
    """Sub-folders are classes, unless they only sort good frames or recordings by run."""
    files = list_images(folder, with_videos=True)
    places = ((path, path.relative_to(folder).parts) for path in files)
    entries = [ListedFile(path, parts[0] if len(parts) > 1 else "") for path, parts in places]
    names = {entry.label for entry in entries} - {""}
    are_runs = not any(map(is_good, names)) and (
        is_good(folder.resolve().name)
        or (all(map(_RUN_NAME.fullmatch, names)) and all(count_frames(each) > 1 for each in files))
    )
    return [ListedFile(path, "") for path in files] if are_runs else entries


def _read_table(table: Path) -> list[ListedFile]:
    rows: dict[Path, dict[str, str]] = {}
    listing = cache(_by_folded_name)
    wanted = "the columns 'file' and 'label'"
    for line, row in read_rows(table, {"file", "label"}.issubset, wanted, "file,label,layer"):
        if not (row["file"] or row["label"]):
            continue
        path = table.parent / row["file"].replace("\\", "/")
        if not (path.is_file() or (path := _as_on_disk(path, listing)).is_file()):
            raise InputError(
                f"{table}, line {line}: there is no file '{row['file']}'; "
                f"give paths relative to {table.parent}"
            )
        first = rows.setdefault(path, row)
        if first["label"].casefold() != row["label"].casefold():
            raise InputError(
                f"{table}, line {line}: {row['file']} is '{row['label']}' here and "
                f"'{first['label']}' further up; keep one of the two rows"
            )
    columns = _group_columns(list(rows.values()))
    return [
        ListedFile(
            path, row["label"], ", ".join(f"{key} {row[key]}" for key in columns if row.get(key))
        )
        for path, row in rows.items()
    ]


def _as_on_disk(path: Path, listing: Callable[[Path], dict[str, list[Path]]]) -> Path:
    """A table that was written on Windows may spell a path in another letter case."""
    if path.exists() or path == path.parent:
        return path
    matches = listing(_as_on_disk(path.parent, listing)).get(path.name.casefold(), [])
    return matches[0] if len(matches) == 1 else path


def _by_folded_name(folder: Path) -> dict[str, list[Path]]:
    names: dict[str, list[Path]] = {}
    for path in folder.glob("*"):
        names.setdefault(path.name.casefold(), []).append(path)
    return names


def _group_columns(rows: list[dict[str, str]]) -> tuple[str, ...]:
    """`group` if given; else whole runs, unless they are so few that layers must divide them."""
    if any(row.get("group") for row in rows):
        return ("group",)
    return ("run",) if len({row.get("run") for row in rows}) >= _ENOUGH_RUNS else ("run", "layer")

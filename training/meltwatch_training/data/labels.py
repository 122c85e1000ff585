"""The two ways a folder labels its frames: a `labels.csv`, or one sub-folder per class."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted, ns

from meltwatch_models.errors import InputError
from meltwatch_models.frames import list_images
from meltwatch_stream.files.frame_sets import LABELS_FILE
from meltwatch_stream.files.tables import read_rows
from meltwatch_stream.store.labelling.labels import says_nothing

_ENOUGH_RUNS = 5


class ListedFile(NamedTuple):
    """One listed frame. `label` and `group` are empty where they are not known."""

    path: Path
    label: str
    group: str = ""


def list_entries(folder: Path) -> list[ListedFile]:
    """The frames of a data folder, in natural order of their file names."""
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}; name a folder of class folders or with labels.csv")
    tables = [path for path in folder.iterdir() if path.name.lower() == LABELS_FILE]
    entries = _read_table(tables[0]) if tables else _read_class_folders(folder)
    entries = [each._replace(label="") if says_nothing(each.label) else each for each in entries]
    if not any(entry.label for entry in entries):
        raise InputError(
            f"{folder} holds no labelled frames; put PNG, TIFF, JPEG or BMP images into one "
            "folder per class (such as ok/ and dripping/), or list them in a labels.csv"
        )
    # Frames sorted into class folders keep their numbers, so names restore the capture order.
    return natsorted(entries, key=lambda entry: (entry.path.name, entry.path), alg=ns.IGNORECASE)


def _read_class_folders(folder: Path) -> list[ListedFile]:
    places = ((path, path.relative_to(folder).parts) for path in list_images(folder))
    return [ListedFile(path, parts[0] if len(parts) > 1 else "") for path, parts in places]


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

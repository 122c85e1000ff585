"""Training settings as a TOML file: what a study recommends, and `train --settings` reads."""

import json
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from meltwatch_models.errors import InputError
from meltwatch_training.settings import TrainSettings

_AIMS = {"false_alarm_rate", "min_recall"}


def load_train_settings(file: Path | str | None = None, **flags: Any) -> TrainSettings:
    """The settings in `file`, overridden by those `flags` that are not None."""
    given = {name: value for name, value in flags.items() if value is not None}
    values = {} if file is None else _from_file(Path(file))
    if _AIMS & given.keys():
        values = {name: value for name, value in values.items() if name not in _AIMS}
    return TrainSettings.from_flags(**values | given)


def to_toml(settings: TrainSettings) -> str:
    """The settings that were given a value."""
    values = settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if settings.weights:  # a relative one would be read from the file's own folder
        values["weights"] = str(settings.weights.absolute())
    return "".join(
        f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items()
    )


def _from_file(file: Path) -> dict[str, Any]:
    from meltwatch_stream.settings.loading import read_toml

    if not file.is_file():
        raise InputError(f"there is no file {file}; `meltwatch study` writes one as train.toml")
    values = {name.lower().replace("-", "_"): value for name, value in read_toml(file).items()}
    for name in values.keys() - TrainSettings.model_fields:
        nearest = get_close_matches(name, TrainSettings.model_fields, 1, 0)[0]
        raise InputError(f"{file}: {name} is not a setting of train; did you mean {nearest}?")
    try:
        weights = TrainSettings.from_flags(**values).weights
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    return values | {"weights": weights and file.parent / weights.expanduser()}

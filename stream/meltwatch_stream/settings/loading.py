"""Reading settings: flags over the environment over the settings file."""

import difflib
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from meltwatch_models.errors import InputError
from meltwatch_stream.settings.schema import Settings

MAX_SETTINGS_BYTES = 1_000_000


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MELTWATCH_", env_nested_delimiter="__")


def load_settings(config: Path | None = None, **flags: object) -> Settings:
    """The settings from `flags` that are not None, `MELTWATCH_*` variables and a TOML file."""
    values: dict[str, Any] = {}
    if config is not None:
        from_file = validated(read_toml(config), f"{config}: ").model_dump(exclude_unset=True)
        values = _anchored(from_file, config.parent)
        if "source" in values and values["source"].partition(":")[0] not in ("genicam", "sim"):
            values["source"] = str(config.parent / values["source"])
    _check_variable_names()
    try:
        from_environment = EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise InputError(f"environment: {error}; write MELTWATCH_SECTION__NAME=value") from error
    values = merged(values, from_environment)
    validated(values, "environment: ")
    given = {name: value for name, value in flags.items() if value is not None}
    return validated(merged(values, given))


def validated(values: Mapping[str, Any], origin: str = "") -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            name = ".".join(_setting_path(problem["loc"]))
            problems.setdefault(name, origin + _explain(name, problem))
        raise InputError("\n".join(problems.values())) from None  # the cause may hold a password


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(under)
    for name, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
        result[name] = merged(result[name], value) if both_tables else value
    return result


def read_toml(config: Path) -> dict[str, Any]:
    try:
        if config.stat().st_size > MAX_SETTINGS_BYTES:
            raise InputError(f"{config} is over the limit of 1 MB for a settings file")
        values = tomllib.loads(config.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"cannot read {config}: {error.strerror}; `meltwatch init` writes a settings file"
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{config} is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{config} is not valid TOML: {error}. Text needs straight quotes, Windows paths "
            "single ones ('C:\\cell\\m.onnx'), numbers a decimal point, and true and false "
            "lower case"
        ) from error
    for name, section in values.items():
        if name == "inputs" and isinstance(section, dict):
            raise InputError(f"{config}: write [[inputs]] with two brackets, once for each input")
        if isinstance(section, dict) and "password" in section:
            raise InputError(
                f"{config}: {name}.password may not stand in a settings file; "
                f"use {name}.password_file or MELTWATCH_{name.upper()}__PASSWORD"
            )
    return values


def _check_variable_names() -> None:
    """Refuse a misspelt variable. Those unlike any setting may be another program's."""
    known = [name.replace(".", "__").upper() for name in _names(Settings)]
    for variable in os.environ:
        name = variable.removeprefix("MELTWATCH_")
        if name != variable and name.upper().partition("__")[0] not in known:
            for nearest in difflib.get_close_matches(name.upper(), known, 1, 0.75):
                raise InputError(
                    f"environment: {variable} is not a setting; did you mean MELTWATCH_{nearest}?"
                )


def _anchored(value: Any, folder: Path) -> Any:
    """`value` with its paths taken from the settings file's folder."""
    if isinstance(value, dict):
        return {name: _anchored(item, folder) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_anchored(item, folder) for item in value]
    return folder / value.expanduser() if isinstance(value, Path) else value


def _setting_path(location: Sequence[int | str]) -> list[str]:
    # pydantic also names the union member that it tried.
    members = ("constrained-", "literal[", "function-", "list[")
    return [str(part) for part in location if not str(part).startswith(members)]


def _explain(name: str, problem: Mapping[str, Any]) -> str:
    if problem["type"] == "extra_forbidden":
        known = list(_names(Settings))
        if name.startswith(("recipes.", "inputs.")):
            known = [each.replace("*", name.split(".")[1]) for each in known]
        leaf = name.rpartition(".")[2].lower()
        misplaced = [each for each in known if each.rpartition(".")[2] == leaf]
        nearest = difflib.get_close_matches(name.lower(), misplaced or known, 1, 0)[0]
        return f"{name} is not a setting; did you mean {nearest}?"
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    secret = (
        "password" in name or name in ("broker", "inputs") or isinstance(problem["input"], Mapping)
    )
    return f"{name} {reason}" if secret else f"{name} is {problem['input']!r}, but {reason}"


def _names(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                step = ".*." if name in ("recipes", "inputs") else "."
                yield from _names(kind, prefix + name + step)

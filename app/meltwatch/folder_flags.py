"""Giving a command its data folder, and the flags that name it."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Any

from meltwatch.options import ByFlag, CellFlag, ConfigFlag, DataDirFlag, open_folder

_FLAGS: dict[str, dict[str, Any]] = {
    "folder": {"config": ConfigFlag, "cell": CellFlag, "data_dir": DataDirFlag},
    "actor": {"by": ByFlag},
    "control": {"config": ConfigFlag, "cell": CellFlag, "data_dir": DataDirFlag, "by": ByFlag},
}


def with_folder(command: Callable[..., None], create: bool = False) -> Callable[..., None]:
    """Turn a command's `folder`, `actor` and `control` parameters into the flags behind them."""
    own = signature(command).parameters
    flags = {name: kind for each in own for name, kind in _FLAGS.get(each, {}).items()}

    @wraps(command)
    def opened(**values: Any) -> None:
        from meltwatch_stream.control import Control
        from meltwatch_stream.store.log import Actor

        folder = open_folder(values["config"], values["cell"], values["data_dir"], create)
        values["folder"] = folder
        if "by" in flags:
            values["actor"] = actor = Actor.local(values["by"])
            values["control"] = Control(folder, actor)
        command(**{name: values[name] for name in own})

    parameters = [each for name, each in own.items() if name not in _FLAGS] + [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in flags.items()
    ]
    vars(opened)["__signature__"] = signature(command).replace(parameters=parameters)
    opened.__annotations__ = {each.name: each.annotation for each in parameters}
    return opened

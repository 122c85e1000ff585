"""A folder of model files, each under its id."""

import re
from pathlib import Path

from meltwatch_models.devices import Device
from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_models.output import whole_file

_ID = re.compile("[0-9a-f]{8}")


class Registry:
    """Keeps every model that it is given; nothing is ever removed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def ids(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.onnx") if _ID.fullmatch(path.stem))

    def path(self, model_id: str) -> Path:
        path = self._folder / f"{model_id}.onnx"
        # An id may come from the network, so it must not be able to name a path.
        if not (_ID.fullmatch(model_id) and path.is_file()):
            known = ", ".join(self.ids()) or "none yet"
            raise InputError(f"{self._folder} has no model {model_id!r}; it has: {known}")
        return path

    def add(self, model: Model) -> None:
        path = self._folder / f"{model.id}.onnx"
        if not path.is_file() or path.read_bytes() != model.content:
            with whole_file(path) as draft:
                draft.write_bytes(model.content)

    def load(self, model_id: str, device: Device = "cpu") -> Model:
        path = self.path(model_id)
        model = Model.load(path, device)
        if model.id != model_id:
            raise InputError(f"{path} has changed since it was added; add the model again")
        return model

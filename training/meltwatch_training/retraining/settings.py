"""What a user may decide about a retraining."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from meltwatch_models.errors import InputError
from meltwatch_training.settings import TrainSettings


@dataclass(frozen=True)
class Margins:
    """How much worse a challenger may be, at the far end of its 95% interval, as shares."""

    recall: float = 0.05
    false_alarms: float = 0.02

    def __post_init__(self) -> None:
        for name, value in (("recall", self.recall), ("false-alarm", self.false_alarms)):
            if not 0 <= value < 1:
                raise InputError(f"--{name}-margin is {value}; give a share, such as 0.02 for 2%")


@dataclass(frozen=True)
class RetrainSettings:
    recipe: str | None = None
    """By default the selected one."""
    promote: bool = False
    """Approve a challenger that passes."""
    now: bool = False
    """Let it take over at once, not when the open job ends."""
    original: tuple[Path, ...] = ()
    """The data that the active model was first trained on, if the data folder lacks it."""
    without_original: bool = False
    margins: Margins = Margins()
    training: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `TrainSettings` to change; the rest are the active model's."""

    def __post_init__(self) -> None:
        TrainSettings.from_flags(**self.training)
        if self.now and not self.promote:
            raise InputError("--now says when --promote takes effect; give both")
        if self.original and self.without_original:
            raise InputError("--original and --without-original contradict each other; give one")

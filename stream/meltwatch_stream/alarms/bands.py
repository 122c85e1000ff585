"""The alarms about measures that stay outside their bands."""

import math
from collections.abc import Callable, Mapping
from typing import cast

from meltwatch_stream import measures
from meltwatch_stream.alarms.episodes import Episodes, FlagCount
from meltwatch_stream.bands import Band
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import POOL_PROBLEMS, AlarmKind, FrameMessage

_OUTSIDE_SHARE = 0.8
_FAR_FLAGS = 4
_OWN_KINDS = ("width", "length", "area")


class BandAlarm:
    """One measure's alarm. `band` is None once the band has been removed."""

    def __init__(self, name: str, new_episodes: Callable[..., Episodes]) -> None:
        self.band: Band | None = None
        self._tells_unmeasured = False
        self._name, self._read, self._count = name, measures.reader(name), FlagCount()
        self._of_pool, self._hinted = name in measures.POOL_MEASURES, Band(0, 0)
        kind = cast(
            AlarmKind, name if name in _OWN_KINDS else "pool" if self._of_pool else "signal"
        )
        self.episodes = new_episodes(kind, self._count, hint=self._hint, measure=name)

    def tune(self, bands: Mapping[str, Band], hold_s: float, fps: float | None) -> None:
        self.band = bands.get(self._name)
        # One alarm says that the pool cannot be measured, not one for each of its bands.
        self._tells_unmeasured = self._of_pool and self._name == min(
            bands, key=measures.in_order, default=None
        )
        self._hinted = self.band or self._hinted
        self._count.use(max(1, round(_OUTSIDE_SHARE * hold_s * (fps or 0))), hold_s)
        self.episodes.use(fps)

    def observe(self, verdicts: Verdicts) -> None:
        if self.band is None:
            return
        low, high, frames = self.band.low, self.band.high, verdicts.messages
        far_low, far_high = self.band.far or (-math.inf, math.inf)
        for at_s, frame, value in zip(verdicts.at_s, frames, map(self._read, frames), strict=True):
            if value is None:
                # A pool that cannot be measured is not known to be inside its band.
                if (
                    self._tells_unmeasured
                    and frame.pool_problem
                    and not measures.is_said_off(frame)
                ):
                    self.episodes.flag(at_s, frame)
            elif not low <= value <= high:
                for _ in range(1 if far_low <= value <= far_high else _FAR_FLAGS):
                    self.episodes.flag(at_s, frame)

    def _hint(self, frame: FrameMessage, _: str | None) -> str:
        subject = self._name.replace(measures.SIGNAL, "signal ")
        if self._of_pool:
            subject = f"the pool's {subject.replace('_', ' ')}"
        if (value := self._read(frame)) is None:
            return f"{subject} cannot be measured: {POOL_PROBLEMS[frame.pool_problem or 'none']}"
        return f"{subject} is {value:g}, outside its band {self._hinted}"

"""Laser gating: which frames show a pool to judge."""

import math
from collections.abc import Sequence
from enum import IntEnum

from meltwatch_stream.judging.picture import Levels
from meltwatch_stream.messages import Context
from meltwatch_stream.settings.schema import LaserSettings

_ON_NOISES, _OFF_NOISES = 6, 4
_MIN_CONTRAST = 0.05
_OFF_SHARE = 0.85
_TRAINED_SHARE, _GLOW_SHARE = 0.65, 0.9
_RECENT_SHARE, _RECENT_S = 0.45, 30.0
_FADED_SHARE, _GLOW_S = 0.7, 5.0
_RETURN_FACTOR, _LONGEST_STEP_S = 2, 0.5
_FROZEN_FRAMES, _FROZEN_S = 3, 0.5
_USUAL_FULL_SCALES = frozenset({1023, 4095, 16383, 65535})


class Sight(IntEnum):
    LIT = 0
    IDLE = 1
    DARK = 2
    FROZEN = 3
    SATURATED = 4
    DIM = 5
    INVALID = 6
    OUT_OF_RANGE = 7
    OPTICS = 8


class LaserGate:
    """A pool is a patch that stands out from the noise, and is about as bright as pools are.

    Brightness alone cannot tell: a pyrometer's background is two thirds of its peak. Contrast
    alone cannot either: a bead glows on after the laser stops. Both tests have hysteresis.
    """

    def __init__(self, settings: LaserSettings, trained_peak: float | None) -> None:
        self._always_on = settings.always_on
        self._level = settings.on_level
        self._level_proven = True
        if self._level is None and trained_peak is not None:
            # Until one frame reaches it, a dim pool may mean a wrong bit depth, not laser-off.
            self._level, self._level_proven = _TRAINED_SHARE * trained_peak, False
        self._trained_peak = trained_peak or -math.inf
        self._level_is_trained = not self._level_proven
        self._glow: tuple[float, float] | None = None
        self._faintest, self._returned_s, self._last_s = math.inf, 0.0, -math.inf
        self._said_on = -math.inf, -math.inf, -math.inf
        """The last peak with the laser said to be on, the lowest since, and that frame's time."""
        self._on = False
        self._recent_contrast, self._recent_s = 0.0, -math.inf
        self._signature = (0.0, 0.0, -1.0)
        self._repeats, self._still_since_s = 0, 0.0

    def follow(self, earlier: "LaserGate") -> None:
        """Carry on from the gate of the previous model, as if there had been no change."""
        self._on, self._glow, self._said_on = earlier._on, earlier._glow, earlier._said_on
        self._faintest, self._returned_s = earlier._faintest, earlier._returned_s
        self._recent_contrast, self._recent_s = earlier._recent_contrast, earlier._recent_s
        self._signature, self._repeats = earlier._signature, earlier._repeats
        self._still_since_s = earlier._still_since_s
        self._level_proven |= earlier._level_proven and earlier._level is not None

    def sights(
        self,
        levels: Levels,
        at_s: Sequence[float],
        contexts: Sequence[Context | None],
        full_scale: float | None,
    ) -> list[Sight]:
        sights = []
        columns = (each.tolist() for each in (levels.peak, levels.core, levels.mean, levels.noise))
        for peak, core, mean, noise, now_s, context in zip(*columns, at_s, contexts, strict=True):
            contrast = core - mean
            noises = _OFF_NOISES if self._on else _ON_NOISES
            in_view = contrast > noises * noise and contrast > _MIN_CONTRAST * mean
            said = None if context is None or context.stale else context.laser_on
            said_on, said_off = said is True, said is False
            if said_on:
                self._said_on = peak, peak, now_s
            glows = said_off and (
                self._fades(peak, now_s) or peak < _GLOW_SHARE * self._trained_peak
            )
            self._on = in_view and not glows and self._bright(peak, contrast, now_s)
            if (signature := (core, mean, noise)) == self._signature:
                self._repeats += 1
            else:
                self._signature, self._repeats, self._still_since_s = signature, 1, now_s

            returns = False
            if self._on:
                self._glow, self._faintest, self._returned_s = None, math.inf, 0.0
            else:
                returns = self._keeps_returning(contrast, in_view and not said_off, now_s)
                if not in_view:
                    self._glow = None

            if not math.isfinite(mean):
                sight = Sight.INVALID
            elif mean >= 0.9 * peak and _at_full_scale(peak, full_scale):
                sight = Sight.SATURATED
            elif not (in_view or self._always_on):
                sight = Sight.DARK if said_on else Sight.IDLE
            elif not (self._on or said_on or self._always_on) and (self._level_proven or glows):
                stays = self._lingers(contrast, now_s) or returns
                sight = Sight.DIM if stays and not said_off else Sight.IDLE
            elif self._repeats >= _FROZEN_FRAMES and now_s - self._still_since_s >= _FROZEN_S:
                sight = Sight.FROZEN
            else:
                sight = Sight.LIT
            sights.append(sight)
        return sights

    def _fades(self, peak: float, now_s: float) -> bool:
        """Whether the picture has only got dimmer since the laser was said to be on just now."""
        last, lowest, then_s = self._said_on
        self._said_on = last, min(lowest, peak), then_s
        return peak < min(_GLOW_SHARE * last, lowest / _OFF_SHARE) and now_s - then_s < _GLOW_S

    def _lingers(self, contrast: float, now_s: float) -> bool:
        """Whether a dim patch has stopped fading, as an afterglow does not."""
        if self._glow is None or contrast < _FADED_SHARE * self._glow[0]:
            self._glow = contrast, now_s
        return self._level_is_trained and now_s - self._glow[1] > _GLOW_S

    def _keeps_returning(self, contrast: float, in_view: bool, now_s: float) -> bool:
        """Whether a dim patch lights up again and again, as the pool of short tracks does."""
        step_s, self._last_s = min(now_s - self._last_s, _LONGEST_STEP_S), now_s
        self._faintest = min(self._faintest, contrast)
        if not (in_view and contrast > _RETURN_FACTOR * self._faintest):
            return False
        self._returned_s += step_s
        return self._level_is_trained and self._returned_s > _GLOW_S

    def _bright(self, peak: float, contrast: float, now_s: float) -> bool:
        share = _OFF_SHARE if self._on else 1
        if self._level is not None:
            bright = peak >= share * self._level
            self._level_proven |= bright
            return bright
        # With no model to say how bright pools are, recent ones do. Their memory fades, so
        # that a shorter exposure is not taken for laser-off for ever.
        recent = self._recent_contrast * math.exp((self._recent_s - now_s) / _RECENT_S)
        if contrast < share * _RECENT_SHARE * recent:
            return False
        self._recent_contrast = recent + 0.1 * (contrast - recent) if self._on else contrast
        self._recent_s = now_s
        return True


def _at_full_scale(peak: float, full_scale: float | None) -> bool:
    return peak >= 0.99 * full_scale if full_scale else peak in _USUAL_FULL_SCALES

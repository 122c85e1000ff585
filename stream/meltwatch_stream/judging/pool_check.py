"""What `doctor` says about how well a sample of frames can be measured."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from meltwatch_models.frames import Frame
from meltwatch_stream.judging.geometry import Geometry, full_scale_of
from meltwatch_stream.judging.laser_gate import LaserGate, Sight
from meltwatch_stream.judging.picture import measure_levels
from meltwatch_stream.messages import POOL_PROBLEMS, Pool
from meltwatch_stream.settings.schema import LaserSettings, PoolSettings

_NOTABLE = 0.05


def check_pool(
    frames: Sequence[Frame], full_scale: float | None, pool: PoolSettings, laser: LaserSettings
) -> tuple[Literal["ok", "note"], str]:
    frames = [each for each in frames if each.shape == frames[0].shape]
    if not frames:
        return "note", "not checked, since there were no frames"
    geometry, count = Geometry(frames[0].shape, pool), len(frames)
    images = geometry.preparation.apply(frames)
    levels = geometry.within_mask(images, measure_levels(images))
    limit = full_scale_of(frames[0], full_scale)
    sights = LaserGate(laser, None).sights(levels, [0.0] * count, [None] * count, limit)
    seen = (Sight.LIT, Sight.SATURATED)
    if not (lit := [each for each, sight in zip(frames, sights, strict=True) if sight in seen]):
        return "note", f"none of {count} frames shows one; check it with the laser on"
    found, clipped = geometry.measure(lit, full_scale), geometry.clipped(lit, full_scale)
    pools = [each for each in found if isinstance(each, Pool)]
    text = f"measured in {len(pools)} of {len(lit)} lit frames"
    if pools:
        width, length = np.median([(each.width, each.length) for each in pools], axis=0)
        text += f", about {width:.3g} by {length:.3g} {pools[0].unit}"
    remarks = [
        f"in {times / len(lit):.0%} {POOL_PROBLEMS[problem]}"
        for problem, times in Counter(each for each in found if isinstance(each, str)).items()
        if times > _NOTABLE * len(lit)
    ]
    if (share := np.mean(clipped > 0)) > _NOTABLE:
        remarks.append(
            f"it clips in {share:.0%} of them, on up to {clipped.max():.1%} of its area, so peak "
            "and mean read too low; lower the exposure or gain"
        )
    return "note" if remarks else "ok", "; ".join([text, *remarks])

"""Measuring pools: by the product, and by a slow reference at full resolution."""

import numpy as np
from scipy import ndimage

from meltwatch_stream.judging.geometry import Geometry
from meltwatch_stream.settings.schema import PoolSettings
from meltwatch_stream.sources.opening import open_reader


def measured(frames, contexts=(), batch=128, **settings):
    geometry = Geometry(frames[0].shape, PoolSettings(**settings))
    return [
        each
        for at in range(0, len(frames), batch)
        for each in geometry.measure(frames[at : at + batch], None, contexts)
    ]


def reference(frame, level, hot_part=5):
    """Width, length, peak and mean of the connected region that holds the hottest part."""
    labels, _ = ndimage.label(frame > level)
    heat = ndimage.uniform_filter(frame.astype(float), hot_part)
    region = labels == labels.flat[np.where(labels > 0, heat, 0).argmax()]
    axes = 4 * np.sqrt(np.linalg.eigvalsh(np.cov(np.nonzero(region), bias=True)) + 1 / 12)
    return *axes, frame[region].max(), frame[region].mean()


def figures(pools):
    return np.array([(each.width, each.length, each.peak, each.mean) for each in pools])


def frames_in(path, most=None):
    reader = open_reader(path)
    return [reader.frame(index) for index in range(reader.length)[:most]]

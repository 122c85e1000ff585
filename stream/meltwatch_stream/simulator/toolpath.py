"""Where the head is at any time: jobs of layers of parallel tracks, with the laser off between."""

from typing import NamedTuple

TRACK_S = 3.0
RETURN_S = 0.4
LAYER_PAUSE_S = 0.6
TRACKS_PER_LAYER = 4
LAYERS_PER_JOB = 40
LAYER_S = TRACKS_PER_LAYER * (TRACK_S + RETURN_S) + LAYER_PAUSE_S
LASER_ON_SHARE = TRACKS_PER_LAYER * TRACK_S / LAYER_S

TRACK_MM = 30.0
STEP_OVER_MM = 2.0
LAYER_MM = 0.8


class PathPoint(NamedTuple):
    """A moment of the build. `track` counts from 0 over all layers and jobs."""

    track: int
    since_start_s: float

    @property
    def laser_on(self) -> bool:
        return self.since_start_s < TRACK_S

    @property
    def numbers(self) -> tuple[int, int, int]:
        """The job, the layer in it and the track in that, each counted from 1."""
        layers, track = divmod(self.track, TRACKS_PER_LAYER)
        job, layer = divmod(layers, LAYERS_PER_JOB)
        return job + 1, layer + 1, track + 1

    @property
    def position_mm(self) -> tuple[float, float, float]:
        # A side-fed wire must lead the pool, so every track runs the same way.
        _, layer, track = self.numbers
        returned = max(0.0, self.since_start_s - TRACK_S) / RETURN_S
        along = max(0.0, min(1.0, self.since_start_s / TRACK_S) - returned)
        return along * TRACK_MM, (track - 1) * STEP_OVER_MM, layer * LAYER_MM


def start_s(track: int) -> float:
    layers, within = divmod(track, TRACKS_PER_LAYER)
    return layers * LAYER_S + within * (TRACK_S + RETURN_S)


def place_at(t_s: float) -> PathPoint:
    layers, into_layer_s = divmod(t_s, LAYER_S)
    within = min(int(into_layer_s / (TRACK_S + RETURN_S)), TRACKS_PER_LAYER - 1)
    return PathPoint(
        int(layers) * TRACKS_PER_LAYER + within, into_layer_s - within * (TRACK_S + RETURN_S)
    )

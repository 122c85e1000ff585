"""`meltwatch bench`."""

from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.options import (
    BrokerFlag,
    ConfigFlag,
    DeviceFlag,
    ModelFlag,
    SourceFlag,
    settings_from,
)
from meltwatch.terminal import JsonFlag, out, print_json, progress

if TYPE_CHECKING:
    from meltwatch_models.frames import Frame
    from meltwatch_models.model import Model


def bench(
    config: ConfigFlag = None,
    source: SourceFlag = None,
    model: ModelFlag = None,
    broker: BrokerFlag = None,
    device: DeviceFlag = None,
    fps: Annotated[
        float, typer.Option(min=1, help="The rate at which latency is measured.")
    ] = 2000,
    duration: Annotated[float, typer.Option(metavar="SECONDS", min=0.5, help="Of each trial.")] = 5,
    as_json: JsonFlag = False,
) -> None:
    """Measure this machine: the monitor's highest frame rate, and its latency at a given one.

    Without --source the frames are simulated; without --model a forest is trained for the trial.
    """
    from meltwatch_models.errors import MeltwatchError
    from meltwatch_models.frames import Size
    from meltwatch_models.model import Model
    from meltwatch_stream.capacity import measure_capacity, sample_frames, stand_in_frames
    from meltwatch_stream.sources.opening import open_source

    settings = settings_from(config, source=source, model=model, broker=broker, device=device)
    # Unless it is named here, the cell's own broker is spared the flood.
    settings = settings if broker else settings.model_copy(update={"broker": None})
    with progress() as report:
        report("Preparing frames and a model", 0, 3)
        frames: list[Frame] = []
        if source is not None:
            with closing(open_source(settings, settings.camera)) as opened:
                if not (frames := sample_frames(opened)):
                    raise MeltwatchError(opened.take(1, 0.01).fault or f"{source} sends no frames")
        loaded = Model.load(settings.model) if settings.model else _forest_for(frames)
        frames = frames or stand_in_frames(loaded)
        report("Unpaced", 1, 3)
        most = measure_capacity(frames, loaded, settings, duration)
        report(f"At {fps:g} frames/s", 2, 3)
        paced = measure_capacity(frames, loaded, settings, duration, fps)
    if as_json:
        print_json(
            {"size": str(Size(*frames[0].shape)), "unpaced": asdict(most), "paced": asdict(paced)}
        )
        return
    shares = ", ".join(f"{name} {share:.0%}" for name, share in most.stage_share.items())
    out.print(f"{Size(*frames[0].shape)} {frames[0].dtype} frames, model {loaded.id}")
    out.print(f"Through {settings.broker or 'the embedded broker'}: {most.fps:,.0f} frames/s")
    out.print(f"The monitor's own limit: {most.cpu_fps:,.0f} frames/s ({shares})")
    out.print(f"At {fps:g} frames/s: {paced.lost} lost, 99% published within {paced.p99_ms:g} ms")


def _forest_for(frames: "list[Frame]") -> "Model":
    """A forest that costs what a real one does, on frames of this size and brightness."""
    import cv2

    from meltwatch_stream.simulator import SimSettings, SimulatedCell
    from meltwatch_training import Dataset, TrainSettings, train

    cell = SimulatedCell(SimSettings(fps=10, episodes_per_minute=10))
    lit = [index for index in range(600) if cell.truth(index).laser_on]
    pictures = [cell.frame(index) for index in lit]
    if frames:
        gain = max(float(frame.max()) for frame in frames) / max(each.max() for each in pictures)
        pictures = [
            (cv2.resize(each, frames[0].shape[::-1]) * gain).astype(frames[0].dtype)
            for each in pictures
        ]
    dataset = Dataset.from_frames(
        pictures, [cell.truth(index).label for index in lit], [str(index // 60) for index in lit]
    )
    return train(dataset, TrainSettings(model="polar-forest", rotation_deg=15)).model

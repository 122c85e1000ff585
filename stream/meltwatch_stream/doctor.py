"""Checking a cell's set-up before it is trusted."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal, NamedTuple

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_models.frames import Frame, Size
from meltwatch_models.info import Capture
from meltwatch_models.model import Model
from meltwatch_stream.capacity import measure_capacity, sample_frames, stand_in_frames
from meltwatch_stream.clock import now_us
from meltwatch_stream.inputs.trial import try_inputs
from meltwatch_stream.judging.pool_check import check_pool
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.mqtt.subscription import Subscription
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.opening import open_source
from meltwatch_stream.store.disk import refuse_network_drive
from meltwatch_stream.store.folder import DATABASE, DataFolder, get_state
from meltwatch_stream.store.frames import RESERVE_BYTES, Packed
from meltwatch_stream.store.retention import eviction
from meltwatch_stream.store.retention.cropping import crop_to_pool

TRAVEL_MM_S = 10
"""A usual travel speed, for estimating how fast the trace fills the disk."""

_VERDICT_BYTES = 30
_RATE_S = 1.5
_HEADROOM = 2

Outcome = Literal["ok", "note", "failed"]


class Finding(NamedTuple):
    check: str
    outcome: Outcome
    text: str


def examine(settings: Settings) -> Iterator[Finding]:
    """Check camera, pool, model, broker, disk, GPU, frame rate and inputs. No data is changed."""
    doctor = _Doctor(settings)
    checks: dict[str, Callable[[], tuple[Outcome, str]]] = {
        "camera": doctor.camera,
        "pool": doctor.pool,
        "model": doctor.model,
        "broker": doctor.broker,
        "disk": doctor.disk,
        "gpu": doctor.gpu,
        "rate": doctor.rate,
    }
    for name, check in checks.items():
        try:
            yield Finding(name, *check())
        except (MeltwatchError, OSError) as error:
            yield Finding(name, "failed", str(error))
    try:
        yield from (Finding("input", *found) for found in try_inputs(settings))
    except MeltwatchError as error:
        yield Finding("input", "failed", str(error))


class _Doctor:
    """Later checks use what earlier ones found, and do without it where those failed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._frames: list[Frame] = []
        self._capture: Capture | None = None
        self._full_scale: float | None = None
        self._folder = (
            DataFolder(settings.folder) if (settings.folder / DATABASE).is_file() else None
        )
        self._recipe: Recipe | None = None
        self._recipe_error: MeltwatchError | None = None
        try:
            loader = RecipeLoader(settings.model_copy(update={"device": "cpu"}))
            self._recipe = loader.preview(self._folder)
        except MeltwatchError as error:
            self._recipe_error = error
        self._model = self._recipe.model if self._recipe else None

    @property
    def _fps(self) -> float | None:
        paced = self._settings.fps
        return paced if isinstance(paced, float) else self._capture.fps if self._capture else None

    def camera(self) -> tuple[Outcome, str]:
        if self._folder and self._folder.is_monitored and self._settings.is_camera:
            return "note", "not checked, since a running monitor has it; see `meltwatch watch`"
        camera = self._recipe.camera if self._recipe else self._settings.camera
        with closing(open_source(self._settings.model_copy(update={"loop": 1}), camera)) as source:
            self._frames, self._capture = sample_frames(source), source.capture
            last = source.take(1, 0.01)
            fault, self._full_scale = last.fault, last.full_scale
        if fault:
            return "failed", fault
        if not self._frames:
            return "note" if camera.trigger else "failed", "no frame came in 2 s; check the trigger"
        first, peak = self._frames[0], max(frame.max() for frame in self._frames)
        rate = f" at {self._fps:g} frames/s" if self._fps else ""
        return (
            "ok",
            f"{self._settings.source}: {Size(*first.shape)} {first.dtype}{rate}, peak {peak:g}",
        )

    def pool(self) -> tuple[Outcome, str]:
        pool = (self._recipe or self._settings).pool
        return check_pool(self._frames, self._full_scale, pool, self._settings.laser)

    def model(self) -> tuple[Outcome, str]:
        if self._recipe_error:
            raise self._recipe_error
        if self._model is None or self._recipe is None:
            return "note", "none, so frames are measured and recorded, and every verdict is unknown"
        self._model.check(self._frames, self._capture)
        classes = ", ".join(self._model.info.classes)
        text = f"{self._model.id} ({classes}), threshold {self._recipe.threshold:.3g}"
        if not self._frames:
            return "note", f"{text}; it loads, but there were no frames to try it on"
        peak = float(self._model.prepare(self._frames).max())
        if not self._model.in_range(peak):
            return "note", f"{text}; unless the laser is off, {self._model.range_misfit(peak)}"
        return "ok", f"{text}; it fits these frames"

    def broker(self) -> tuple[Outcome, str]:
        if self._settings.broker is None:
            return "note", "none is set, so `run` starts one that only this machine can reach"
        mqtt = self._settings.mqtt
        names = ["status", "context", "label"] + ["command"] * mqtt.commands
        with Subscription(self._settings.broker, mqtt, self._settings.cell, names) as trial:
            trial.wait()
            trial.check_passage()
        return "ok", f"{self._settings.broker} passes the cell's messages on"

    def disk(self) -> tuple[Outcome, str]:
        path, recording = self._settings.folder.resolve(), self._settings.recording
        place = next(each for each in (path, *path.parents) if each.exists())
        try:
            tempfile.TemporaryFile(dir=place).close()
        except OSError as error:
            raise InputError(f"cannot write in {place}: {error.strerror}") from error
        refuse_network_drive(path)
        free = shutil.disk_usage(place).free
        text = f"{free / 1e9:.0f} GB free for {self._settings.folder}"
        if free < RESERVE_BYTES:
            return "failed", f"{text}; no pixels are recorded below 1 GiB"
        used = 0
        if self._folder:
            with self._folder.reading() as db:
                used = get_state(db, "pixel_bytes")
                days, protected = eviction.horizon_days(db, now_us()), eviction.protected_bytes(db)
                left = min(eviction.room(db, self._folder, recording.quota_bytes)[:2])
            remedy = "archive jobs with --remove, or raise recording.quota_gb"
            if days is not None and days < recording.keep_days:
                reach = f"evidence reaches back only {days:.2g} of {recording.keep_days:g} days"
                if left > recording.quota_bytes / 10:
                    return "note", f"{text}; {reach}, but there is room again"
                return "failed", f"{text}, but {reach}; {remedy}"
            if protected > recording.quota_bytes / 2:
                share = f"{protected / recording.quota_bytes:.0%} of the quota"
                return "note", f"{text}, but labelled frames hold {share}; {remedy}"
        if not self._frames or recording.mode == "verdicts":
            return "ok", text
        fps = self._fps or 100
        kept_per_s = (
            max(TRAVEL_MM_S / recording.trace_mm, 1 / recording.trace_s) + 1 / recording.sample_s
        )
        kept_per_s = fps if recording.mode == "all" else min(fps, kept_per_s)
        pixels = kept_per_s * max(len(Packed.of(frame).planes) for frame in self._frames[::16])
        verdicts = fps * _VERDICT_BYTES
        seconds = min(
            recording.quota_gb * 1e9 / pixels, (free + used - RESERVE_BYTES) / (pixels + verdicts)
        )
        cropped = max(len(Packed.of(crop_to_pool(frame)).planes) for frame in self._frames[::16])
        thinned = min(fps, TRAVEL_MM_S / recording.trace_mm) / 4 * cropped
        thinned += pixels / kept_per_s / recording.sample_s + verdicts
        room = min(recording.quota_bytes, free + used - RESERVE_BYTES)
        daily_h = min(24, room / thinned / 3600 / recording.keep_days)
        return "ok", (
            f"{text}; evidence lasts {recording.keep_days:g} days at up to {daily_h:.2g} laser-on "
            f"hours a day; about {seconds / 3600:,.1f} laser-on hours fit before any is thinned "
            f"({(pixels + verdicts) * 3.6e-6:.2g} GB an hour at {fps:g} frames/s and "
            f"{TRAVEL_MM_S} mm/s, plus alarm clips)"
        )

    def gpu(self) -> tuple[Outcome, str]:
        device = self._settings.device
        if self._model is None or device == "cpu":
            return "note", "not used: " + (
                "there is no model" if self._model is None else "device is cpu"
            )
        try:
            Model(self._model.content, "cuda" if device == "auto" else device)
        except MeltwatchError:
            if device != "auto":
                raise
            return "note", "none that ONNX Runtime can use, so the model runs on the CPU"
        return (
            "ok",
            f"it works; `{device}` runs this model on {Model(self._model.content, device).device}",
        )

    def rate(self) -> tuple[Outcome, str]:
        frames, model = self._frames, self._model
        if len(frames) < 2:  # one frame over and over would count as a frozen camera
            frames = []
        if model is not None:
            try:
                model.predict(frames[:1] or stand_in_frames(model)[:1])
            except InputError:
                frames = []
            frames = frames or stand_in_frames(model)
        if not frames:
            return "note", "not measured, for want of frames and a model"
        # Its own broker, so that the cell's consumers see nothing of this.
        alone = self._settings.model_copy(update={"broker": None})
        limit = measure_capacity(frames, model, alone, _RATE_S).cpu_fps
        text = f"this machine judges about {float(f'{limit:.2g}'):,.0f} frames/s"
        if self._fps and self._fps > limit:
            return (
                "failed",
                f"{text}, less than the camera's {self._fps:g}; lower its rate or region",
            )
        if self._fps and self._fps * _HEADROOM > limit:
            return "note", f"{text}, which leaves little to spare over the camera's {self._fps:g}"
        return "ok", text

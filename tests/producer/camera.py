"""Builds the replay producer, loads its frames and switches its faults."""

import re
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import jinja2
import numpy as np

from tests.producer.packing import CODES, depth, pack
from tests.rig.programs import require

HERE = Path(__file__).parent
FIELDS = re.findall(r"^ +(int64_t|double) (\w+);", (HERE / "registers.h").read_text(), re.M)
REGISTERS = np.dtype([(name, "f8" if kind == "double" else "i8") for kind, name in FIELDS])
DIALECTS = {
    "standard": {},
    "allied-vision": {"trigger_mode": 1, "trigger_source": 2},
    "basler-gige": {},
    "jai": {"gain_db": 1},
    "daheng": {"rate_enabled": 0},
    "point-grey": {"rate_enabled": 0, "rate_auto": 1},
}
"""Each one's registers at power-on, where they differ from the standard's."""


@cache
def _library():
    require("cc")
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "replay.cti")
        flags = ["-O2", "-Wall", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
        subprocess.run(
            ["cc", *flags, "-o", built, HERE / "producer.c", "-ldl"], check=True, timeout=120
        )
        return built.read_bytes()


class ReplayCamera:
    """A camera that plays `frames` in a loop, to whichever process loads `cti`.

    `frames` is (count, height, width), with a last axis for colour, in the units of
    `pixel_format`; `also` names further formats that the camera offers. Exposure and gain leave
    the pictures as they are. `tick_hz=0` is a camera without timestamps, `id_bits=0` one without
    frame ids, and `has_counter=False` a producer that cannot say how many buffers are waiting.

    `memory_frames` wait in the camera while no buffer is free, as in a USB3 camera. `dialect`, one
    of DIALECTS, gives it a maker's nodes and defaults; until its rate is switched on, such a
    camera runs at twice `fps`. The true rate is `rate_factor` times the stated one. A `foreign`
    producer is not from the camera's maker.
    """

    def __init__(
        self,
        folder,
        frames,
        *,
        fps=200.0,
        pixel_format="Mono16",
        also=(),
        padding=0,
        image_offset=0,
        id_bits=64,
        tick_hz=10**9,
        has_counter=True,
        memory_frames=0,
        dialect="standard",
        rate_factor=1.0,
        foreign=False,
        stop_after=None,
        serial=1,
    ):
        frames = np.asarray(frames)
        count, height, width = frames.shape[:3]
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.serial = f"R{serial}"
        self.cti = self.folder / "replay.cti"
        self.cti.write_bytes(_library())

        formats = {name: CODES[name] for name in (pixel_format, *also)}
        for name, code in formats.items():
            if width * (code >> 16 & 0xFF) % 8:
                raise ValueError(f"a row of {width} {name} pixels is not whole bytes")
            shift = max(0, depth(pixel_format) - depth(name))
            with (self.folder / f"{code}.raw").open("wb") as file:
                file.writelines(pack(frame >> shift, name) for frame in frames)
        layout = {"width": width, "height": height, "padding": padding}
        layout["image_offset"] = image_offset
        address = {name: offset for name, (_, offset) in REGISTERS.fields.items()}
        nodes = jinja2.Template((HERE / "camera.xml.j2").read_text())
        (self.folder / "camera.xml").write_text(
            nodes.render(address=address, formats=formats, dialect=dialect, **layout)
        )

        self._registers = np.memmap(self.folder / "registers", REGISTERS, "w+", shape=1)
        self._power_on = dict.fromkeys(REGISTERS.names[: REGISTERS.names.index("serial")], 0)
        self._power_on |= layout | {
            "pixel_format": formats[pixel_format],
            "fps": fps,
            "exposure_us": max(4, min(1000, 2 * int(250_000 / fps))),
            "link_bytes_per_s": 10**12,
            "rate_enabled": 1,
        }
        self._power_on |= DIALECTS[dialect]
        self._set(
            serial=serial,
            sensor_width=width,
            sensor_height=height,
            frame_count=count,
            last_id=2**id_bits - 1 if id_bits < 64 else -1,
            tick_hz=tick_hz,
            has_counter=has_counter,
            memory_frames=memory_frames,
            top_fps=2 * fps,
            rate_factor=rate_factor,
            foreign=foreign,
        )
        self.stop_after(stop_after)
        self.plug_in()

    def __getitem__(self, register):
        """The present value of a field of registers.h."""
        return self._registers[register].item()

    @property
    def sent(self):
        """Frames exposed so far, lost ones included. Number n shows `frames[n % count]`."""
        return self["sent"]

    def stop_after(self, total):
        """Fall silent once `sent` reaches `total`; None is never."""
        self._set(stop_after=-1 if total is None else total)

    def drop(self, count):
        """Lose the next frames on the cable."""
        self._set(drops_asked=self["drops_asked"] + count)

    def incomplete(self, count):
        """Deliver the next frames as incomplete buffers."""
        self._set(incompletes_asked=self["incompletes_asked"] + count)

    def garble(self, on=True):
        """Deliver only incomplete buffers."""
        self._set(garbled=on)

    def silence(self, on=True):
        """Expose nothing, while the nodes go on answering."""
        self._set(silent=on)

    def occupy(self, on=True):
        """Refuse to be opened, as if another program had the camera."""
        self._set(busy=on)

    def refuse_to_stream(self, on=True):
        """Let the camera be opened and set, but fail to start its stream."""
        self._set(cannot_stream=on)

    def jump_to_id(self, frame_id):
        """Give the next frame this id: 1 for a restart, or one just short of a wrap-around."""
        self._set(jump_id=np.uint64(frame_id).astype(np.int64))
        self._set(jumps_asked=self["jumps_asked"] + 1)

    def reset_clock(self):
        self._set(clock_zero_ns=time.clock_gettime_ns(time.CLOCK_MONOTONIC) - 10**9)

    def set_clock_back(self, seconds):
        self._set(clock_zero_ns=self["clock_zero_ns"] + int(seconds * 1e9))

    def trigger(self, count=1):
        self._set(triggers_asked=self["triggers_asked"] + count)

    def unplug(self):
        self._set(unplugged_ns=time.clock_gettime_ns(time.CLOCK_MONOTONIC))
        self._set(absent=True, unplugs=self["unplugs"] + 1)

    def plug_in(self):
        """Power up, with the settings and the clock back at their start."""
        self._set(**self._power_on)
        self.reset_clock()
        self._set(absent=False)

    def _set(self, **values):
        for register, value in values.items():
            self._registers[register] = value

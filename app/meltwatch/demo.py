"""The demo: a simulated cell, monitored end to end, with nothing else installed."""

import json
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from rich.panel import Panel
from rich.text import Text

from meltwatch.children import child_command
from meltwatch.terminal import out, progress
from meltwatch.tour import UNKNOWN_KIND, Tour
from meltwatch.watching import show
from meltwatch_models.errors import MeltwatchError
from meltwatch_models.output import whole_file
from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.mqtt.subscription import Subscription
from meltwatch_stream.ports import free_port
from meltwatch_stream.settings.schema import MqttSettings
from meltwatch_stream.simulator import SimSettings, SimulatedCell, write_dataset
from meltwatch_stream.store.folder import DataFolder
from meltwatch_training import Dataset, TrainSettings, load_dataset, train

CELL = "demo"
# Far more defects than a real cell has, so that the gate gets its evidence within two minutes.
# This seed's build begins with dripping, and then stubs often.
SIM = SimSettings(seed=181, episodes_per_minute=15, episode_s=(0.4, 0.8), severity=(0.5, 1))
_TRAINING_SEED = 1  # the cell that is monitored has another, so the model has never seen it
_TOUR_S = 1.0


def run_demo(
    duration_s: float | None = None,
    patience_s: float = 20,
    sim: SimSettings = SIM,
    paced: bool = True,
) -> None:
    """Train, monitor the simulated cell and walk through the loop, until Ctrl-C or `duration_s`.

    At each step the user has `patience_s` to act in the console before the demo does. Unless
    `paced`, the build runs as fast as the machine allows.
    """
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="meltwatch-demo-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        broker = stack.enter_context(embedded_broker())
        out.print(f"Embedded broker: {broker}")
        with progress() as report:
            model = _train(folder, sim, report)
        out.print(f"Trained model {model} on simulated frames, balanced with CADA.")
        cell, port, notice = SimulatedCell(sim), free_port(), _Notice(folder / "notice")
        config = _write_settings(folder, broker, cell, paced)
        data = DataFolder(folder / "data", create=True)
        subscription = stack.enter_context(Subscription(broker, MqttSettings(), CELL))
        subscription.wait()
        commands = {"run": (), "console": ("--port", port, "--notice", notice.path)}
        children = {
            name: stack.enter_context(
                child_command(name, "--config", config, *flags, log=folder / f"{name}.log")
            )
            for name, flags in commands.items()
        }
        notice.address = f"http://127.0.0.1:{port}"
        out.print(f"Console: {notice.address}")
        out.print(f"The simulated cell's flags arrive over MQTT, on meltwatch/{CELL}/#.")
        out.print("Ctrl-C ends the demo.")
        tour = Tour(data, cell, notice.say, notice.count, patience_s)
        steps = stack.enter_context(closing(tour.steps()))
        end_s, due_s = time.monotonic() + (duration_s or float("inf")), 0.0

        def going() -> bool:
            nonlocal due_s
            for name, child in children.items():
                if child.poll() is not None:
                    said = (folder / f"{name}.log").read_text("utf-8", "replace")
                    raise MeltwatchError(f"`meltwatch {name}` stopped: {said}")
            if time.monotonic() > due_s:
                next(steps, None)
                due_s = time.monotonic() + _TOUR_S
            return time.monotonic() < end_s

        for name, view in show(subscription, out, going).items():
            out.print(f"{name}: {view.summary()}")


class _Notice:
    """The tour's words, in the terminal and on every page of the console."""

    def __init__(self, path: Path) -> None:
        self.path, self.address, self._step = path, "", ""

    def say(self, step: str) -> None:
        self._step = step
        self.count("")
        if out.is_terminal:
            out.print(Panel(Text(step), subtitle=self.address, style="bold"), soft_wrap=False)
        else:
            out.print(step)

    def count(self, progress: str) -> None:
        # Windows refuses while the console reads it; the next count will do.
        with suppress(PermissionError), whole_file(self.path) as draft:
            draft.write_text(f"{self._step}\n{progress}", "utf-8")


def _train(folder: Path, sim: SimSettings, report: Callable[[str, int, int], None]) -> str:
    report("Simulating labelled frames", 0, 0)
    write_dataset(
        folder / "frames", SimSettings(seed=_TRAINING_SEED, width=sim.width, height=sim.height)
    )
    everything = load_dataset(folder / "frames")
    known = [each for each in everything.examples if each.label != UNKNOWN_KIND]
    settings = TrainSettings(model="polar-forest", rotation_deg=15, false_alarm_rate=0.002)
    trained = train(Dataset.of(known, None, everything.capture), settings, progress=report)
    trained.save(folder / "model.onnx")
    trained.save_card(folder / "model.html")
    return trained.model.id


def _write_settings(folder: Path, broker: str, cell: SimulatedCell, paced: bool) -> Path:
    settings = {
        "cell": CELL,
        "source": "sim",
        "fps": cell.settings.fps if paced else "max",
        "model": "model.onnx",
        "broker": broker,
        "data_dir": "data",
        "pool.mm_per_px": cell.mm_per_px,
        "metrics.port": 0,
        "alarms.drift_window_s": 90,
        "recording.quota_gb": 0.5,
        "recording.sample_s": 0.05,
        **{f"sim.{name}": value for name, value in cell.settings.model_dump().items()},
    }
    config = folder / "cell.toml"
    config.write_text("".join(f"{n} = {json.dumps(v)}\n" for n, v in settings.items()), "utf-8")
    return config

"""The demo: a simulated cell, monitored end to end, with nothing else installed."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from meltwatch.children import child_command
from meltwatch.terminal import out, progress
from meltwatch.watching import show
from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.mqtt.subscription import Subscription
from meltwatch_stream.settings.schema import MqttSettings
from meltwatch_stream.simulator import SimSettings, SimulatedCell, write_dataset
from meltwatch_training import TrainSettings, load_dataset, train

CELL = "demo"
_TRAINING_SEED = 1  # the cell that is monitored has seed 0, so the model has never seen it


def run_demo(duration_s: float | None = None) -> None:
    """Train on simulated frames, then monitor the simulated cell until Ctrl-C or `duration_s`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="meltwatch-demo-")))
        broker = stack.enter_context(embedded_broker())
        out.print(f"Embedded broker: {broker}")
        with progress() as report:
            _train(folder, report)
        config = _write_settings(folder, broker)
        subscription = stack.enter_context(Subscription(broker, MqttSettings(), CELL))
        subscription.wait()
        monitor = stack.enter_context(
            child_command("run", "--config", config, log=folder / "run.log")
        )
        out.print(
            f"Monitoring the simulated cell. These flags arrive over MQTT, on meltwatch/{CELL}/#."
        )
        out.print("Ctrl-C ends the demo.")
        end_s = time.monotonic() + (duration_s or float("inf"))
        cells = show(subscription, out, lambda: time.monotonic() < end_s and monitor.poll() is None)
        if monitor.poll():
            raise MeltwatchError(
                f"the monitor stopped: {(folder / 'run.log').read_text('utf-8', 'replace')}"
            )
        for name, view in cells.items():
            out.print(f"{name}: {view.summary()}")


def _train(folder: Path, report: Callable[[str, int, int], None]) -> None:
    report("Simulating labelled frames", 0, 0)
    write_dataset(folder / "frames", SimSettings(seed=_TRAINING_SEED))
    settings = TrainSettings(model="polar-forest", rotation_deg=15, false_alarm_rate=0.002)
    trained = train(load_dataset(folder / "frames"), settings, progress=report)
    trained.save(folder / "model.onnx")
    out.print(f"Trained model {trained.model.id} on simulated frames, balanced with CADA.")


def _write_settings(folder: Path, broker: str) -> Path:
    config = folder / "cell.toml"
    config.write_text(
        f'cell = "{CELL}"\nsource = "sim"\nmodel = "model.onnx"\nbroker = "{broker}"\n'
        f'data_dir = "data"\npool.mm_per_px = {SimulatedCell(SimSettings()).mm_per_px}\n'
        "recording.quota_gb = 0.5\n",
        "utf-8",
    )
    return config

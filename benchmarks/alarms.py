"""Episodes caught and false alarms, on a simulated run that the model never saw.

python -m benchmarks.alarms [--model auto] [--fps 200] [--minutes 60] [--episode-s 0.1]

The model is trained on 3,000 frames of another seed, and the real monitor runs with its default
settings. These are simulated frames: they test the alarm logic, and support no accuracy claim.
"""

import argparse
import tempfile
import threading
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import chi2

from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import load_settings
from meltwatch_stream.simulator import SimSettings, SimulatedCell, write_dataset
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.job_totals import list_alarms
from tests.rig.commands import meltwatch
from tests.rig.mosquitto import Mosquitto
from tests.rig.waiting import until

SIZE = {"width": 64, "height": 64}


def monitor(sim, model, frames, folder):
    with Mosquitto(folder) as broker:
        settings = load_settings(
            source="sim", sim=sim, fps="max", model=model, broker=broker.url,
            data_dir=folder / "data", recording={"mode": "verdicts"},
        )  # fmt: skip
        with open_monitor(settings) as running:

            def stop_when_done():
                until(lambda: running.status.frames.seen >= frames, timeout_s=10**5)
                running.stop()

            threading.Thread(target=stop_when_done, daemon=True).start()
            status = running.run()
    with DataFolder(folder / "data").reading() as db:
        return status, list_alarms(db, 10**6)


def train_model(learner, folder):
    write_dataset(folder / "frames", SimSettings(seed=1, **SIZE), good=2700, defects=300)
    meltwatch("train", folder / "frames", "--model", learner, "--out", folder / "model.onnx")
    return folder / "model.onnx"


def measure(model, fps, minutes, episode_s, seed):
    length = {"episode_s": (episode_s, episode_s)} if episode_s else {}
    sim = SimSettings(seed=seed, fps=fps, **SIZE, **length)
    with tempfile.TemporaryDirectory() as scratch:
        status, raised = monitor(sim, model, minutes * 60 * fps, Path(scratch))
    seconds = status.frames.seen / fps
    spans = np.array([(each.start_s, each.end_s) for each in SimulatedCell(sim).episodes(seconds)])
    caught, false = np.zeros(len(spans), bool), Counter()
    for alarm in raised:
        hit = (spans[:, 0] <= alarm.last_seq / fps) & (spans[:, 1] >= alarm.first_seq / fps)
        if alarm.kind in ("defect", "novelty") and hit.any():
            caught |= hit
        else:
            false[alarm.kind] += 1
    whole = spans[:, 1] < seconds
    hours = (status.frames.judged - status.frames.verdicts["idle"]) / fps / 3600
    most = chi2.ppf(0.95, 2 * false.total() + 2) / 2 / hours
    return (
        f"{caught[whole].sum()} of {whole.sum()} episodes caught; {false.total()} false alarms "
        f"{dict(false) or ''} in {hours:.2f} laser-on hours (95% bound {most:.1f} an hour; "
        f"status expects {status.alarm_rule.false_alarms_per_hour})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto", help="a learner, or a model file")
    parser.add_argument("--fps", type=float, default=200)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--episode-s", type=float, help="by default 0.3 to 1.2 s")
    parser.add_argument("--seed", type=int, default=1000)
    with tempfile.TemporaryDirectory() as scratch:
        given = vars(parser.parse_args())
        if not Path(given["model"]).is_file():
            given["model"] = train_model(given["model"], Path(scratch))
        print(measure(**given))

"""Episodes caught, false alarms and time to alarm, on a simulated run that the model never saw.

python -m benchmarks.alarms [--model auto] [--fps 200] [--minutes 60] [--episode-s 0.1]

The model is trained on 3,000 frames of another seed, and the real monitor runs with its default
settings. These are simulated frames: they test the alarm logic, and support no accuracy claim.
"""

import argparse
import tempfile
import threading
from pathlib import Path

import numpy as np
from scipy.stats import chi2

from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import load_settings
from meltwatch_stream.simulator import SimSettings, SimulatedCell, write_dataset
from meltwatch_stream.store import verdicts
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.job_totals import list_alarms
from meltwatch_training import TrainSettings, load_dataset, train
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
            return running.run()


def measure(model, fps, minutes, episode_s, seed, folder):
    if not Path(model).is_file():
        write_dataset(folder / "frames", SimSettings(seed=1, **SIZE), good=2700, defects=300)
        trained = train(load_dataset(folder / "frames"), TrainSettings(model=model))
        trained.save(model := folder / "model.onnx")
    length = {"episode_s": (episode_s, episode_s)} if episode_s else {}
    sim = SimSettings(seed=seed, fps=fps, **SIZE, **length)
    status = monitor(sim, model, minutes * 60 * fps, folder)
    episodes = SimulatedCell(sim).episodes(status.frames.seen / fps)
    spans = np.array([(each.start_s, each.end_s) for each in episodes])
    with DataFolder(folder / "data").reading() as db:
        raised = list_alarms(db, 10**6)
        # The frame that raised an alarm is the one that completed the rule's count of flags.
        raised_s = {}
        for alarm in raised:
            run = verdicts.read(db, alarm.run, alarm.first_seq, alarm.last_seq)
            flagged = [each.seq for each in run if each.defect] if alarm.kind == "defect" else []
            raised_s[alarm.id] = (flagged[: status.alarm_rule.flags] or [alarm.last_seq])[-1] / fps
    delays, false = {}, []
    for alarm in raised:
        hit = np.flatnonzero(
            (spans[:, 0] <= alarm.last_seq / fps) & (spans[:, 1] >= alarm.first_seq / fps)
        )
        if not len(hit):
            false.append(alarm.kind)
        for number in hit if alarm.kind == "defect" else ():
            delays[number] = min(
                delays.get(number, np.inf), max(0, raised_s[alarm.id] - spans[number, 0])
            )
    whole = np.flatnonzero(spans[:, 1] < status.frames.seen / fps)
    hours = (status.frames.judged - status.frames.verdicts["idle"]) / fps / 3600
    most = chi2.ppf(0.95, 2 * len(false) + 2) / 2 / hours
    print(f"{fps:g} frames/s, {hours:.2f} laser-on hours, {status.alarm_rule}")
    print(f"episodes caught: {len(set(whole) & set(delays))} of {len(whole)}")
    print(
        f"false alarms: {len(false)} {sorted(set(false))}, {len(false) / hours:.2f} an hour "
        f"(95% bound {most:.1f})"
    )
    print(
        "time to alarm, median and 95%, ms:",
        np.percentile(list(delays.values()), [50, 95]).round(3) * 1000,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto", help="a learner, or a model file")
    parser.add_argument("--fps", type=float, default=200)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--episode-s", type=float, help="by default 0.3 to 1.2 s")
    parser.add_argument("--seed", type=int, default=1000)
    with tempfile.TemporaryDirectory() as scratch:
        measure(**vars(parser.parse_args()), folder=Path(scratch))

"""How `format-1.tar.xz` was written: this script, run by release 0.1.0 in an empty folder.

It is a record, and does not run with later releases. All frames are simulated.
"""

import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

from meltwatch_stream.camera.settings import Region
from meltwatch_stream.control import Control
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import load_settings
from meltwatch_stream.simulator import SimSettings, SimulatedCell, write_dataset
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.log import Actor

SETTINGS = """\
cell = "c1"
source = "sim"
model = "model.onnx"
data_dir = "data"
metrics.port = 0
mqtt.commands = true
pool = { mm_per_px = 0.1, width = [0.5, 9] }
alarms.clear_s = 0.3
recording = { trace_mm = 4, trace_s = 1, sample_s = 0.5, clip_margin_s = 0.05, clip_max_s = 0.1 }
sim = { seed = 5, fps = 20, width = 32, height = 32, episodes_per_minute = 30 }

[recipes.thin]
model = "model.onnx"
threshold = 0.4
camera.exposure_us = 150
"""


def meltwatch(*arguments):
    command = [sys.executable, "-m", "meltwatch", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


sim = SimSettings(seed=1, width=32, height=32)
write_dataset(Path("set"), sim, good=45, defects=16)
meltwatch("train", "set", "--out", "model.onnx", "--model", "polar-forest")
Path("model.html").unlink()  # large, and of no format
Path("cell.toml").write_text(SETTINGS)

for seed in (5, 6):  # each makes the job sim-SEED-1
    settings = load_settings(Path("cell.toml"))
    settings = settings.model_copy(update={"sim": settings.sim.model_copy(update={"seed": seed})})
    with open_monitor(settings) as monitor:
        (thread := threading.Thread(target=monitor.run)).start()
        control = Control(DataFolder("data"), Actor("anna", "console"))
        time.sleep(4)
        if seed == 5:
            control.set_threshold(0.45)
            control.acknowledge("all")
            alarm = json.loads(meltwatch("alarms", "list", "--data-dir=data", "--json"))[0]
            control.label_alarm(alarm["id"], "dripping")
            control.undo_label(control.label(alarm["run"], 30, 40, "stubbing").number)
        time.sleep(2)
        monitor.stop()
        thread.join()

BY = "--data-dir=data", "--by=anna"
meltwatch("label", "reference", "sim-6-1", *BY)
second = json.loads(meltwatch("retrain", *BY, "--json"))["challenger"]
control.promote(second)
control.roll_back()
control.set_region(Region(width=16, height=16), drop_model=True, recipe="thin")
meltwatch("jobs", "archive", "sim-5-1", "--out=archive", *BY)
meltwatch("jobs", "restore", "archive", "--data-dir=restored", "--by=anna")

frames = np.stack([SimulatedCell(sim).frame(index) for index in range(1000, 5000, 250)])
np.save("frames.npy", frames)
meltwatch("score", "model.onnx", "frames.npy", "--out=scores.csv")
asked = ["jobs list", "jobs show sim-5-1", "alarms list", "label history"]
questions = [f"{each} --data-dir={at}" for each in asked for at in ("data", "archive", "restored")]
answers = {each: json.loads(meltwatch(*each.split(), "--json")) for each in questions}
Path("answers.json").write_text(json.dumps(answers))
Path("settings.json").write_text(load_settings(Path("cell.toml")).model_dump_json())

shutil.rmtree("set")
for pattern in ("*.html", "*.training-set.json", "*.lock"):
    for path in Path().rglob(pattern):
        path.unlink()

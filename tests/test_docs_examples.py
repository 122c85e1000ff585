"""Each page's Python examples run as printed, in a folder that holds the files that they name."""

import shutil
import socket
import sys

import numpy as np
import pytest

from meltwatch_stream.ports import free_port
from meltwatch_stream.simulator import write_dataset
from tests.producer import ReplayCamera
from tests.rig.cell import sim_frames_of
from tests.rig.commands import Running
from tests.rig.manual import PAGES, ROOT, blocks
from tests.rig.recorded import record
from tests.rig.waiting import until

# As without the `deep` extra, since a network would train for minutes.
WITHOUT_TORCH = """
import importlib.util
importlib.util.find_spec = lambda name, *more, find=importlib.util.find_spec: (
    None if name == "torch" else find(name, *more)
)
"""
SERVERS = {"console": "CONSOLE", "opcua": "OPCUA"}
RESULTS = {
    "analyze": "may/findings.csv",
    "cada": "pore (",
    "jobs": "archive",
    "plant": "bracket-7.parquet",
    "python": "judged=9",
    "report": "bracket-7.html",
    "simulator": "simulated",
    "studies": "model.onnx",
    "training": "cell.html",
}
"""A file that the page's examples write, or words that they print."""


@pytest.fixture
def prepared(request, page, tmp_path, small_sim):
    """Put there what the page takes for granted; return the code and variables that it needs."""
    code, variables = "", {}
    if page.stem in ("jobs", "labelling", "report", "retraining", "console", "plant"):
        model = request.getfixturevalue("sim_model")
        cell = record(tmp_path / "meltwatch-data" / "cell1", model, seconds=5, job="bracket-7")
        if page.stem == "retraining":
            cell.label_truth()
    elif page.stem in ("training", "studies"):
        for name in ("frames", "other-frames"):
            write_dataset(tmp_path / name, small_sim, good=60, defects=20)
    elif page.stem == "python":
        shutil.copy(request.getfixturevalue("sim_model"), tmp_path / "cell.onnx")
        (tmp_path / "frames").mkdir()
        for index, frame in enumerate(sim_frames_of(small_sim, "ok", 9)):
            np.save(tmp_path / "frames" / f"{index}.npy", frame)
    elif page.stem == "cameras":
        camera = ReplayCamera(tmp_path / "camera", np.zeros((1, 8, 8), np.uint16))
        variables["GENICAM_GENTL64_PATH"] = str(camera.folder)
        code = "import numpy\nfolder, frames = 'other', numpy.zeros((1, 8, 8), 'u2')"
    elif page.stem == "analyze":
        (tmp_path / "recordings").mkdir()
        np.save(tmp_path / "recordings" / "wall.npy", sim_frames_of(small_sim, "ok", 100))
    elif page.stem == "opcua":
        (tmp_path / "cell.toml").touch()
    return code, variables


@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks(each, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, prepared, tmp_path, broker):
    (before, variables), port = prepared, free_port()
    code = "\n".join(
        [
            f"import sys; sys.path.append({str(ROOT)!r})",
            WITHOUT_TORCH,
            before,
            *blocks(page, "python"),
        ]
    )
    variables |= {"MELTWATCH_BROKER": broker.url, "MELTWATCH_METRICS__PORT": "0"}
    if server := SERVERS.get(page.stem):
        variables[f"MELTWATCH_{server}__PORT"] = str(port)
    with Running(code, command=[sys.executable, "-c"], cwd=tmp_path, env=variables) as running:
        if server:
            until(lambda: running.process.poll() is not None or listens(port), 90, "the server")
            assert running.process.poll() is None
        else:
            assert running.process.wait(200) == 0
        if result := RESULTS.get(page.stem):
            assert (tmp_path / result).exists() or result in running.output


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

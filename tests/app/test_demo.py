import os
import re
import signal
import sys
from contextlib import ExitStack
from urllib.request import urlopen

import psutil

from tests.rig.commands import Running
from tests.rig.waiting import until

QUICKLY = """
from functools import partial
from meltwatch import cli, demo
small = demo.SIM.model_copy(update={"fps": 30, "width": 64, "height": 64})
demo.run_demo = partial(demo.run_demo, patience_s=0, sim=small, paced=False)
cli.main()
"""


def environment(folder):
    """Torch cannot be imported, and temporary files go where they can be seen."""
    (folder / "scratch").mkdir(parents=True)
    (folder / "torch.py").write_text("raise ModuleNotFoundError('no torch', name='torch')")
    return {"PYTHONPATH": str(folder), "TMPDIR": str(folder / "scratch")}


def said(demo, pattern):
    def find():
        found = re.search(pattern, demo.output)
        assert found or demo.process.poll() is None, "the demo has ended"
        return found

    return until(find, 200, pattern)


def all_gone(processes):
    def lives(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return until(lambda: not any(map(lives, processes)), 60, "the end of the demo's processes")


def test_it_walks_through_the_loop_and_ends_on_ctrl_c(tmp_path):
    command = [sys.executable, "-c", QUICKLY, "demo"]
    with Running(command=command, env=environment(tmp_path), start_new_session=True) as demo:
        flagged, frames = said(demo, r"Step 2 .* flagged (\d+) of its (\d+) frames").groups()
        assert int(flagged) < int(frames) / 2
        said(demo, "Step 3 .* the simulator's ground truth has labelled")
        challenger = said(demo, r"Step 4 .* (\w{8}) passed the gate")[1]
        model, after, before = said(
            demo, r"Step 5 .*? Model (\w+) .*? ([\d.]+)% .* ([\d.]+)%"
        ).groups()
        assert model == challenger
        assert float(after) > 70 > 50 > float(before)
        with urlopen(said(demo, r"Console: (\S+)")[1] + "/models", timeout=60) as page:
            assert "Step 5 of 5" in page.read().decode()
        children = psutil.Process(demo.process.pid).children(recursive=True)
        assert len(children) == 3
        os.killpg(demo.process.pid, signal.SIGINT)  # as a terminal does
        assert demo.process.wait(60) == 0
        assert all_gone(children)
    assert not list((tmp_path / "scratch").glob("meltwatch-*"))


def test_no_way_of_ending_leaves_a_process_behind(tmp_path):
    endings = {"duration": ("--duration", 5), "terminate": (), "kill": ()}
    with ExitStack() as stack:
        demos = {
            name: stack.enter_context(Running("demo", *flags, env=environment(tmp_path / name)))
            for name, flags in endings.items()
        }
        children = []
        for demo in demos.values():
            said(demo, "Step 1 of 5")
            children += psutil.Process(demo.process.pid).children(recursive=True)
        assert len(children) == 9
        for name in ("terminate", "kill"):
            said(demos[name], r"demo: alarm raised: defect")
            getattr(demos[name].process, name)()
        assert [demo.process.wait(60) for demo in demos.values()] == [0, 0, -signal.SIGKILL]
        assert all_gone(children)
    for name in ("duration", "terminate"):
        assert not list((tmp_path / name / "scratch").glob("meltwatch-*"))

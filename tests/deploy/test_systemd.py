"""The units, and what the monitor tells systemd, on a socket that stands in for systemd's."""

import re
import socket
import sys
import uuid
from pathlib import Path

import pytest
from typer.main import get_command

from meltwatch.cli import app
from meltwatch.service import watchdog
from meltwatch_stream.settings import load_settings
from tests.deploy.programs import ROOT, call
from tests.rig.commands import Running
from tests.rig.programs import needs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd runs only on Linux")
UNITS = sorted((ROOT / "deploy" / "systemd").iterdir())

# The real command, with a loop that hangs on request while its other threads go on.
HANGING = """
import pathlib, time
from meltwatch.cli import main
from meltwatch_stream.sources.replay import Replay

take, flag = Replay.take, pathlib.Path("hang")

def take_or_hang(*arguments):
    while flag.exists():
        time.sleep(0.01)
    return take(*arguments)

Replay.take = take_or_hang
main()
"""


@needs("systemd-analyze")
def test_systemd_accepts_the_units(tmp_path):
    for unit in UNITS:
        text = unit.read_text().replace("/opt/meltwatch/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(text)
    instances = [tmp_path / unit.name.replace("@", "@cell1") for unit in UNITS]
    done = call("systemd-analyze", "verify", *instances)
    assert "meltwatch" not in done.stdout + done.stderr  # a misspelt key is only a warning


@pytest.mark.parametrize(
    "unit", [unit for unit in UNITS if unit.suffix == ".service"], ids=lambda unit: unit.stem
)
def test_a_unit_runs_a_real_command(unit):
    name, *arguments = re.search(r"ExecStart=\S+ (.*)", unit.read_text())[1].split()
    parsed = get_command(app).commands[name].make_context(name, arguments)
    assert str(parsed.params["config"]) == "/etc/meltwatch/%i.toml"


def test_the_example_settings_load():
    assert load_settings(ROOT / "deploy" / "cell1.toml").folder == Path("/var/lib/meltwatch/cell1")


@pytest.fixture
def systemd():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listening:
        listening.settimeout(60)
        yield listening


def notices(systemd, most=1000):
    return (systemd.recv(4096).decode() for _ in range(most))


def test_the_watchdog_is_fed_only_while_the_loop_turns(systemd, tmp_path, broker):
    address = f"meltwatch-test-{uuid.uuid4()}"
    systemd.bind(f"\0{address}")
    with Running(
        *("run", "--source", "sim", "--broker", broker.url),
        command=[sys.executable, "-c", HANGING],
        cwd=tmp_path,
        env={"NOTIFY_SOCKET": f"@{address}", "MELTWATCH_METRICS__PORT": "0"},
    ) as monitor:
        assert next(notices(systemd)) == "READY=1"
        assert any(each.startswith("WATCHDOG=1\nSTATUS=monitoring") for each in notices(systemd))

        (tmp_path / "hang").touch()
        systemd.settimeout(2.5)
        with pytest.raises(TimeoutError):
            list(notices(systemd, most=10))

        systemd.settimeout(60)
        broker.kill()  # no reason for a restart
        (tmp_path / "hang").unlink()
        assert all(each.startswith("WATCHDOG=1") for each in notices(systemd, most=3))
        assert monitor.stop() == 0
        assert "STOPPING=1" in notices(systemd)


def test_a_fault_stays_one_line(systemd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    systemd.bind("notify")
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with watchdog(lambda: (1, "fault\nMAINPID=1")):
        assert list(notices(systemd, 2)) == ["READY=1", "WATCHDOG=1\nSTATUS=fault MAINPID=1"]

"""A real client, server, broker and monitor."""

import shutil
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from asyncua import ua

from meltwatch_stream.control import Control
from meltwatch_stream.opcua.variables import INPUTS, OUTPUTS
from meltwatch_stream.ports import free_port
from meltwatch_stream.simulator import SimSettings, write_dataset
from meltwatch_stream.store import log
from meltwatch_stream.store.folder import DataFolder
from tests.rig.commands import Running
from tests.rig.listener import Listener
from tests.rig.mosquitto import installed_broker
from tests.rig.programs import require
from tests.rig.waiting import until
from tests.stream.opcua.plc import connect, make_certificate, serving

SETTINGS = """
cell = "c1"
source = "good/frames"
fps = 100
loop = 100000
model = '{model}'
threshold = 0.9
broker = "{broker}"
data_dir = "data"
pool.mm_per_px = 0.1
opcua.port = {port}
recipes.strict = {{ model = '{model}', threshold = 0 }}
"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory, sim_model):
    """A monitor on good frames, whose recipe `strict` flags them all. Tests leave it running."""
    require("mosquitto")  # the embedded broker was seen to miss a last will after its restart
    folder, port = tmp_path_factory.mktemp("cell"), free_port()
    write_dataset(folder / "good", SimSettings(seed=1, width=64, height=64), good=100, defects=0)
    with ExitStack() as stack:
        broker = stack.enter_context(installed_broker(folder))
        config = folder / "cell.toml"
        config.write_text(SETTINGS.format(model=sim_model, broker=broker.url, port=port))
        cell = SimpleNamespace(broker=broker, data=folder / "data")

        def start_monitor():
            cell.monitor = stack.enter_context(Running("run", "--config", config))

        cell.start_monitor = start_monitor
        start_monitor()
        certificate = make_certificate(folder, "plc7")
        session = stack.enter_context(ExitStack())

        def stop(server):
            assert server.stop() == 0

        def restart_server():
            session.close()
            session.callback(stop, session.enter_context(serving(config)))
            shutil.copy(certificate, folder / "data-opcua" / "writers")
            cell.plc = session.enter_context(connect(port, certificate))

        cell.restart_server = restart_server
        restart_server()
        yield cell


@pytest.fixture
def plc(cell):
    cell.plc.wait("Result.Good", True)
    return cell.plc


def logged(cell, action):
    with DataFolder(cell.data).reading() as db:
        return [entry for entry in log.after(db, 0) if entry.action == action]


def test_outputs_agree_with_the_messages(cell, plc):
    beat = plc["Monitor.Heartbeat"]
    with Listener(cell.broker.url) as listener:
        status = listener.wait("status", lambda status: status["frames"]["seen"] > 0)
        listener.wait("frame", fresh=True, where=lambda _: len(listener["frame"]) > 100)
        widths = [frame["pool"]["width"] for frame in listener["frame"]]
    until(lambda: plc["Pool.Width"] in widths and plc["Pool.Unit"] == "mm")
    until(lambda: plc["Frames.Seen"] >= status["frames"]["seen"])
    plc.wait("Monitor.State", 3)
    plc.wait("Result.Verdict", 1)
    assert plc["Monitor.Heartbeat"] > beat
    assert (plc["Monitor.Model"], plc["Monitor.Run"]) == (status["model"], status["run"])


def test_every_variable_can_be_browsed_with_its_type(plc):
    (root,) = [
        node
        for node in plc.client.nodes.objects.get_children()
        if node.read_browse_name().Name == "Meltwatch"
    ]
    found = {
        node.nodeid.Identifier: node.read_data_type_as_variant_type().name
        for group in root.get_children()
        for node in group.get_children()
    }
    assert found == {name: variable.type for name, variable in (OUTPUTS | INPUTS).items()}


def test_context_reaches_the_frames_in_the_types_of_a_plc(cell, plc):
    values = {
        "Context.Job": "blade 7/ü  ",
        "Context.Layer": ua.Variant(12, ua.VariantType.Int16),
        "Context.Track": 3.0,
        "Context.X": ua.Variant(1.5, ua.VariantType.Float),
        "Context.Power": 800,
        "Context.LaserOn": 1,
    }
    with Listener(cell.broker.url) as listener:
        assert plc.write(values) == ["Good"] * 6
        frame = listener.wait("frame", lambda frame: frame.get("context", {}).get("layer") == 12)
        del frame["context"]["stale"]
        assert frame["context"] == {
            "job": "blade 7/ü", "layer": 12, "track": 3, "x_mm": 1.5, "power_w": 800,
            "laser_on": True,
        }  # fmt: skip
        listener.wait("frame", lambda frame: frame["context"]["stale"], fresh=True)
    plc.wait("Monitor.Job", "blade 7/ü")
    plc.write({"Context.Job": ""})
    plc.wait("Monitor.Job", "")


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("Context.X", float("nan"), "BadOutOfRange"),
        ("Context.X", 1e12, "BadOutOfRange"),
        ("Context.X", "1,5", "BadTypeMismatch"),
        ("Context.X", [1.0, 2.0], "BadTypeMismatch"),
        ("Context.X", ua.Variant(), "BadOutOfRange"),
        ("Context.Layer", 2.5, "BadOutOfRange"),
        ("Context.Layer", 2**40, "BadOutOfRange"),
        ("Context.LaserOn", 2, "BadOutOfRange"),
        ("Context.Job", "j" * 201, "BadOutOfRange"),
        ("Command.Recipe", 4, "BadTypeMismatch"),
        ("Monitor.Model", "mine", "BadNotWritable"),
        ("Context.Speed", 1.0, "BadNodeIdUnknown"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_wrong_value_is_refused_alone(plc, name, value, status):
    before = plc[name]
    assert plc.write({name: value, "Context.Z": 4.0}) == [status, "Good"]
    assert (plc[name], plc["Context.Z"]) == (before, 4.0)


def test_recipe_alarm_and_acknowledgement(cell, plc):
    seen = []
    handler = SimpleNamespace(datachange_notification=lambda _, value, __: seen.append(value))
    subscription = plc.client.create_subscription(50, handler)
    subscription.subscribe_data_change(plc.node("Result.Verdict"))

    assert plc.command("Command.Recipe", "strict") == (True, "selected recipe strict")
    plc.wait("Alarm.Defect", True)
    assert (plc["Monitor.Recipe"], plc["Alarm.Active"]) == ("strict", True)
    assert not plc["Result.Good"]
    until(lambda: 2 in seen)
    subscription.delete()
    for _ in range(20):  # as a PLC writes, in every cycle
        plc.write({"Command.Recipe": "strict", "Command.AcknowledgeAll": False})

    alarm = plc["Alarm.Id"]
    assert plc.command("Command.AcknowledgeId", alarm) == (True, "acknowledged 1 alarm")
    assert plc.command("Command.AcknowledgeAll", True)[0]
    assert plc["Alarm.Defect"]  # acknowledging does not clear

    ok, message = plc.command("Command.Recipe", "thin")
    assert not ok
    assert "there is no recipe 'thin'" in message
    assert plc.command("Command.Recipe", "default")[0]
    assert [entry.subject for entry in logged(cell, "select recipe")] == ["strict", "default"]
    first = logged(cell, "acknowledge")[0]
    assert (first.who, first.via, first.subject) == ("plc7", "opcua", alarm)


def test_a_command_is_refused_unless_what_the_plc_expects_is_so(plc):
    for name, seen in (("Model", plc["Monitor.Model"]), ("Recipe", "default"), ("Job", "")):
        plc.write({"Command.AcknowledgeAll": False})
        plc.write({"Command.AcknowledgeAll": True, f"Command.Expect{name}": "other"})
        plc.wait("Command.Busy", False)
        assert not plc["Command.Ok"]
        assert f"the {name.lower()} is {seen or 'none'}, not other" in plc["Command.Message"]
        plc.write({"Command.AcknowledgeAll": False, f"Command.Expect{name}": seen})
        assert plc.command("Command.AcknowledgeAll", True)[0]
        plc.write({f"Command.Expect{name}": ""})


def test_a_bit_held_true_does_not_acknowledge_again_after_a_restart(cell):
    cell.plc.write({"Command.AcknowledgeAll": False})
    assert cell.plc.command("Command.AcknowledgeAll", True)[0]
    cell.restart_server()
    assert cell.plc.command("Command.AcknowledgeAll", True) == (False, "")
    cell.plc.write({"Command.AcknowledgeAll": False})
    assert cell.plc.command("Command.AcknowledgeAll", True)[0]


def assert_offline(plc, reason):
    until(lambda: reason in plc["Alarm.Hint"], what=reason)
    beat = plc["Monitor.Heartbeat"]
    names = ("Monitor.Online", "Monitor.State", "Result.Good", "Result.Verdict", "Alarm.Active")
    assert [plc[name] for name in names] == [False, 0, False, 0, True]
    assert plc["Pool.Width"] is plc["Frames.Lost"] is plc["Result.Score"] is None
    assert plc["Monitor.Heartbeat"] == beat


def test_a_frozen_monitor_is_not_good(cell, plc):
    cell.monitor.process.send_signal(signal.SIGSTOP)
    try:
        assert_offline(plc, "no fresh status")
    finally:
        cell.monitor.process.send_signal(signal.SIGCONT)
    plc.wait("Monitor.Online", True)


def test_a_dead_broker_is_not_good(cell):
    cell.plc.wait("Monitor.Online", True)
    cell.broker.kill()
    assert_offline(cell.plc, "no broker")
    cell.broker.start()
    cell.plc.wait("Monitor.Online", True)


def test_a_killed_monitor_is_not_good_and_is_told_what_it_missed(cell):
    plc = cell.plc
    plc.wait("Monitor.Online", True)
    cell.monitor.kill()
    assert_offline(plc, "has stopped")
    ok, message = plc.command("Command.Recipe", "strict")
    assert not ok
    assert "no monitor is running" in message
    plc.write({"Context.Job": "meanwhile", "Context.Layer": 5})

    cell.start_monitor()
    plc.wait("Monitor.Job", "meanwhile")
    Control(DataFolder(cell.data)).end_job()
    with Listener(cell.broker.url) as listener:
        until(lambda: len(listener["status"]) > 3)  # longer than the server takes to repeat
        context = listener["status"][-1]["context"]
    assert (context.get("job"), context["layer"]) == (None, 5)

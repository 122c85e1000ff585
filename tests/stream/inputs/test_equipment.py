"""The manual's inputs, with a real monitor, broker and OPC UA server."""

import json
import tomllib
from contextlib import ExitStack

import pytest
from asyncua import sync, ua
from asyncua.crypto.permission_rules import User, UserRole

from meltwatch_models.errors import InputError
from meltwatch_stream.clock import now_us
from meltwatch_stream.inputs import equipment, trial
from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.opcua.certificates import Certificates
from meltwatch_stream.ports import free_port
from meltwatch_stream.settings import Settings
from tests.rig.manual import ROOT, blocks
from tests.rig.plant import monitor_thread, repeating
from tests.rig.waiting import until

PAGE = ROOT / "docs" / "plant.md"
TOPICS, (NODES,) = (tomllib.loads(each)["inputs"] for each in blocks(PAGE, "toml")[:2])
POSE = json.loads(blocks(PAGE, "json")[0])


def robot(listener, **changes):
    def step():
        pose = POSE | {"ts": now_us() // 1000} | changes
        listener.client.publish("robot7/pose", json.dumps(pose))
        listener.client.publish("plc/line2/order", "B-17")

    return repeating(step)


def test_a_robot_s_topics_reach_the_frames_and_a_stopped_signal_is_a_fault(
    tmp_path, broker, listener, sim_frames, monkeypatch
):
    monkeypatch.setattr(equipment, "CONNECTING_S", 0)
    settings = Settings(
        cell="c1", source=str(next(sim_frames.rglob("*.*g")).parent), fps=50, loop=10**4,
        broker=broker.url, data_dir=tmp_path / "data", metrics={"port": 0}, inputs=TOPICS,
        laser={"always_on": True, "context_stale_s": 0.5},
    )  # fmt: skip
    mapped = {"stale": False, "job": "B-17", "layer": 4, "x_mm": 12.5}
    with monitor_thread(settings) as monitor:
        with robot(listener):
            listener.wait("frame", context=mapped | {"signals": {"photodiode": 0.7}})
            until(lambda: monitor.status.state == "monitoring")
            broker.kill()
            broker.start()
        with robot(listener, pd=None, Schicht=5, ts=7):
            listener.wait("frame", context=mapped | {"layer": 5})
            status = listener.wait(
                "status", lambda each: each["context"]["layer"] == 5, state="fault"
            )
    assert "no value comes for the signal photodiode" in status["faults"][0]
    assert "behind; set the sender's clock" in status["inputs"][0]["problem"]
    assert {"input", "sensor"} <= {each["kind"] for each in listener["alarm"]}


def test_doctor_shows_what_arrives_and_what_it_maps_to(broker, listener, monkeypatch):
    settings = Settings(broker=broker.url, inputs=TOPICS)
    with robot(listener):
        pose, order = trial.try_inputs(settings)
    assert order == ("ok", "plc/+/order: Got B-17 → job = B-17.")
    assert "layer = 4, x_mm = 12.5, signals.photodiode = 0.7" in pose[1]
    monkeypatch.setattr(trial, "LISTEN_S", 1)
    with robot(listener, tcp={"x": 1}):
        outcome, text = next(trial.try_inputs(settings))
    assert outcome == "failed"
    assert "no message so far has had tcp.X (for x_mm)" in text


class Doorman:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(UserRole.User) if (username, password) == ("cell", "pw") else None


def test_a_plc_s_server_is_read_encrypted_and_again_after_it_was_away(tmp_path):
    for name in ("plc", "cell"):
        uri = Certificates(tmp_path / name).own(name, "127.0.0.1").uri
    (tmp_path / "password").write_text("pw\n")
    url = f"opc.tcp://127.0.0.1:{free_port()}"
    table = NODES | {
        "opcua": url, "stale_s": 0.6, "y_mm": "ns=2;s=Misspelt", "username": "cell",
        "password_file": tmp_path / "password", "server_cert_file": tmp_path / "plc/server.der",
        "cert_file": tmp_path / "cell/server.der", "key_file": tmp_path / "cell/server.key",
    }  # fmt: skip
    jobs = []
    track = ContextTrack(2, None, lambda job, _: jobs.append(job))
    plant = equipment.Equipment(Settings(inputs=[table]), track)
    (feed,) = plant.mapped

    def context():
        plant.deliver()
        return track.advance(now_us())

    with ExitStack() as stack:
        server = sync.Server(tloop=stack.enter_context(sync.ThreadLoop()))
        server.set_endpoint(url)
        server.set_application_uri(uri.replace(":cell", ":plc"))
        server.load_certificate(tmp_path / "plc/server.der")
        server.load_private_key((tmp_path / "plc/server.key").read_bytes(), format="pem")
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        server.aio_obj.iserver.set_user_manager(Doorman())
        order, height, current = (
            server.nodes.objects.add_variable(f"ns=2;s={name}", name, value)
            for name, value in [("Order", "B-17   "), ("Height", 3200), ("Current", 180.5)]
        )
        plant.listen(None, stack)
        until(lambda: feed.outage.startswith("no connection"))
        with server:
            first = until(context)
            assert (first.job, first.z_mm, first.signals) == ("B-17", 3.2, {"current": 180.5})
            assert feed.problem() == "ns=2;s=Misspelt is BadNodeIdUnknown"
            bad = ua.DataValue(ua.Variant(0.0), ua.StatusCode(ua.StatusCodes.BadSensorFailure))
            server.write_attribute_value(current.nodeid, bad)
            until(lambda: context().signals is None)
            until(lambda: context().z_mm == 3.2)  # it never changed, and still holds
            assert "ns=2;s=Current is BadSensorFailure" in feed.problem()
        until(lambda: context().stale and feed.outage.startswith("no connection"))
        track.set_job(None)
        height.write_value(4000)
        with server:
            until(lambda: context().z_mm == 4)
            assert context().job is None
            order.write_value("B-18")
            until(lambda: context().job == "B-18")
    assert jobs == ["B-17", "B-18"]


def test_a_path_that_is_no_node_id_is_refused_at_the_start():
    table = {"opcua": f"opc.tcp://127.0.0.1:{free_port()}", "x_mm": "Robot.X"}
    with pytest.raises(InputError, match=r"x_mm has the path 'Robot\.X', which is no node id"):
        list(trial.try_inputs(Settings(inputs=[table])))

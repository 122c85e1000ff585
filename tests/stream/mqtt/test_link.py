"""Brokers that look connected, and do not do all that the cell needs."""

import threading
from contextlib import contextmanager

import pytest

from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.doctor import _Doctor
from meltwatch_stream.mqtt.subscription import Subscription
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import Settings
from tests.rig.listener import Listener
from tests.rig.relay import PUBLISH, SUBACK, Relay
from tests.rig.waiting import until


@contextmanager
def running(folder, url, cell="c1", **more):
    sim = {"width": 32, "height": 32}
    settings = Settings(
        cell=cell, source="sim", sim=sim, broker=url, data_dir=folder, metrics={"port": 0}, **more
    )
    with open_monitor(settings) as monitor:
        thread = threading.Thread(target=monitor.run)
        thread.start()
        try:
            yield monitor
        finally:
            monitor.stop()
            thread.join(30)


def problem(monitor, words):
    return any(words in each for each in monitor.reading.problems())


def doctors_finding(url, cell="c1"):
    with pytest.raises(MeltwatchError) as raised:
        _Doctor(Settings(cell=cell, broker=url, source="sim")).broker()
    return str(raised.value)


def test_messages_discarded_past_a_quota_are_noticed_counted_and_cost_no_alarm(
    tmp_path, broker, listener, monkeypatch
):
    monkeypatch.setattr("meltwatch_stream.mqtt.link.DEAD_S", 1.5)
    over_quota, discarded = threading.Event(), []

    def quota(kind, body):
        if kind == PUBLISH and over_quota.is_set():
            discarded.append(body)
            return None
        return body

    with Relay(broker, quota) as relay, running(tmp_path, relay.url) as monitor:
        until(lambda: listener["frame"] and not monitor.reading.problems())
        over_quota.set()
        facts = {"first_seq": 0, "last_seq": 0, "first_us": 0, "last_us": 0, "hint": "held back"}
        monitor._calls.call(lambda: monitor._reporter._book.raise_alarm("defect", **facts))
        until(lambda: any(b"held back" in body for body in discarded))
        over_quota.clear()
        listener.wait("alarm", hint="held back")
        until(lambda: monitor.reading.broker_up)
        assert problem(monitor, "rate quota")
    counts = listener.wait("status", state="offline", where=lambda each: each["frames"])["frames"]
    assert 0 < counts["judged"] - len(listener["frame"]) <= counts["unpublished"]


def refusing(*places):
    def change(kind, body):
        if kind != SUBACK:
            return body
        return body[:2] + bytes(0x80 if at in places else code for at, code in enumerate(body[2:]))

    return change


def test_a_refused_subscription_is_named_and_flags_go_on(tmp_path, broker, listener):
    named = "refuses our subscription to meltwatch/c1/context;"  # commands are off
    with Relay(broker, outward=refusing(1, 3)) as relay:
        with running(tmp_path, relay.url) as monitor:
            until(lambda: problem(monitor, named) and listener["frame"])
        assert named in doctors_finding(relay.url)


def test_a_refused_subscription_to_status_is_named(tmp_path, broker):
    with Relay(broker, outward=refusing(0)) as relay, running(tmp_path, relay.url) as monitor:
        said = until(lambda: monitor._link.problem)
    assert "refuses our subscription to meltwatch/c1/status" in said


def test_a_cell_with_a_dot_publishes_on_a_broker_that_renames_it(tmp_path, broker):
    def as_rabbitmq(kind, body):
        return body.replace(b"/line.2/", b"/line/2/") if kind == PUBLISH else body

    with Relay(broker, outward=as_rabbitmq) as relay, Listener(broker.url, "line.2") as listener:
        with (
            running(tmp_path, relay.url, "line.2") as monitor,
            Subscription(relay.url, Settings().mqtt, "line.2", ["frame"]) as watching,
        ):
            assert until(lambda: list(watching.poll(0.1)))[0].cell == "line.2"
            assert "mqtt.commands" in listener.command("rollback")["message"]
            until(lambda: problem(monitor, "arrives as meltwatch/line/2/"))
        assert "leave dots out" in doctors_finding(relay.url, "line.2")


def test_two_cells_of_one_name_are_both_at_fault_until_one_goes(tmp_path, broker, listener):
    with running(tmp_path / "first", broker.url) as first:
        until(lambda: first.reading.broker_up)
        for junk in ({"run": 3}, {"run": "doctor", "state": "offline"}):
            listener.send("status", junk)
        assert not listener.wait("status", fresh=True, run=first.run_id)["faults"]
        with running(tmp_path / "second", broker.url) as second:
            for monitor in first, second:
                status = listener.wait("status", run=monitor.run_id, state="fault")
                assert "two monitors publish on meltwatch/c1/#" in status["faults"][0]
        until(lambda: not first.reading.problems())

import time
from contextlib import ExitStack

import psutil

from meltwatch_stream.mqtt.address import BrokerAddress
from meltwatch_stream.mqtt.client import Credentials
from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.settings.schema import MqttSettings
from tests.rig.broker import Broker
from tests.rig.listener import Listener
from tests.rig.waiting import until


def test_it_moves_to_a_free_port_when_its_own_is_taken(broker):
    with embedded_broker(broker.port) as url, Listener(url) as listener:
        assert url != broker.url
        listener.send("status", {"state": "idle"})
        listener.wait("status", state="idle")


def slow_down(client):
    hear = client.on_message
    client.on_message = lambda *heard: time.sleep(0.0003) or hear(*heard)


def test_it_passes_on_all_that_it_has_acknowledged_before_it_ends():
    """It takes from several senders faster than it passes on, so a backlog builds up."""
    with ExitStack() as outliving, ExitStack() as running:
        url = running.enter_context(embedded_broker(0))
        listener = outliving.enter_context(Listener(url, prepare=slow_down))
        address = BrokerAddress.parse(url)
        senders = [Credentials(address, MqttSettings()).client() for _ in range(8)]
        for sender in senders:
            sender.connect(address.host, address.port)
            outliving.callback(sender.disconnect)
        receipts = []
        for sender in senders:
            sender.publish_many("meltwatch/c1/frame", [b"0"] * 500)
            receipts.append(sender.publish("nobody/listens", "{}", qos=1))
        for sender, receipt in zip(senders, receipts, strict=True):
            until(lambda each=sender, last=receipt: not each.loop(0.01) and last.is_published())
        running.close()
        until(lambda: len(listener["frame"]) == 4000, 10, "the last frame")


def test_a_subscriber_that_stops_reading_is_disconnected_and_the_others_go_on():
    with Broker() as broker, Listener(broker.url) as listener:
        address, subscribed = BrokerAddress.parse(broker.url), []
        stuck = Credentials(address, MqttSettings()).client()
        stuck.on_subscribe = lambda *_: subscribed.append(True)
        stuck.connect(address.host, address.port, keepalive=0)
        stuck.subscribe("meltwatch/c1/label")
        until(lambda: not stuck.loop(0.01) and subscribed)
        server = psutil.Process(broker._process.pid)
        before = server.memory_info().rss
        for _ in range(400):
            listener.send("label", b"0" * 250_000)
        listener.send("status", {"state": "idle"})
        listener.wait("status", state="idle")
        assert server.memory_info().rss - before < 60e6
        until(lambda: stuck.loop(0.01), what="the end of the connection")


def test_it_is_started_again_on_its_port_when_it_dies(caplog):
    before = set(psutil.Process().children())
    with embedded_broker(0) as url, Listener(url) as listener:
        (first,) = set(psutil.Process().children()) - before
        first.kill()
        until(lambda: "starting it again" in caplog.text)

        def heard():
            listener.client.publish("meltwatch/c1/status", "{}")
            return listener["status"]

        until(heard)
    assert set(psutil.Process().children()) <= before

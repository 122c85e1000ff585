import time
from contextlib import ExitStack

from meltwatch_stream.mqtt.address import BrokerAddress
from meltwatch_stream.mqtt.client import Credentials
from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.settings.schema import MqttSettings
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

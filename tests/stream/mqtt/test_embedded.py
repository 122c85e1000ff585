from meltwatch_stream.mqtt.embedded import embedded_broker
from tests.rig.listener import Listener


def test_it_moves_to_a_free_port_when_its_own_is_taken(broker):
    with embedded_broker(broker.port) as url, Listener(url) as listener:
        assert url != broker.url
        listener.send("status", {"state": "idle"})
        listener.wait("status", state="idle")

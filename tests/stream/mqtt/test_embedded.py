from meltwatch_stream.mqtt.embedded import embedded_broker
from tests.rig.listener import Listener


def test_it_moves_to_a_free_port_when_its_own_is_taken(mosquitto):
    with embedded_broker(mosquitto.port) as url, Listener(url) as listener:
        assert url != mosquitto.url
        listener.send("status", {"state": "idle"})
        listener.wait("status", state="idle")

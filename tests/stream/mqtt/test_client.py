from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from meltwatch_stream.mqtt.address import BrokerAddress
from meltwatch_stream.mqtt.client import Credentials
from meltwatch_stream.settings.schema import MqttSettings
from tests.rig.waiting import until


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(
    st.lists(
        st.sampled_from([0, 1, 105, 106, 107, 16_362, 16_363, 300_000]), min_size=1, max_size=8
    )
)
def test_mosquitto_takes_one_write_for_the_messages_that_it_holds(mosquitto, listener, sizes):
    address, earlier = BrokerAddress.parse(mosquitto.url), len(listener["frame"])
    client = Credentials(address, MqttSettings()).client()
    client.connect(address.host, address.port)
    client.publish_many("meltwatch/c1/frame", [b'"' + b"x" * size + b'"' for size in sizes])
    until(lambda: not client.loop(0.001) and len(listener["frame"]) == earlier + len(sizes))
    client.disconnect()
    assert [len(text) for text in listener["frame"][earlier:]] == sizes

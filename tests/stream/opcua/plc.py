"""A real OPC UA client in a PLC's role, and a server for it to talk to."""

from contextlib import contextmanager

from asyncua import ua
from asyncua.crypto import cert_gen
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from asyncua.sync import Client, ThreadLoop
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from meltwatch_stream.opcua.variables import NAMESPACE
from tests.rig.commands import Running
from tests.rig.waiting import until

URI = "urn:test:plc"


def make_certificate(folder, name, days=1):
    """Write NAME.der and NAME.pem, its key. Return the certificate's file."""
    key = cert_gen.generate_private_key()
    certificate = cert_gen.generate_self_signed_app_certificate(
        key,
        name,
        {},
        [x509.UniformResourceIdentifier(URI)],
        [ExtendedKeyUsageOID.CLIENT_AUTH],
        days,
    )
    (folder / f"{name}.pem").write_bytes(cert_gen.dump_private_key_as_pem(key))
    (folder / f"{name}.der").write_bytes(certificate.public_bytes(Encoding.DER))
    return folder / f"{name}.der"


@contextmanager
def serving(config):
    with Running("opcua", "--config", config) as server:
        until(lambda: "opc.tcp://" in server.output or server.process.poll(), 60, "the server")
        yield server


@contextmanager
def connect(port, certificate=None, policy=SecurityPolicyBasic256Sha256):
    with ThreadLoop() as loop:
        client = Client(f"opc.tcp://127.0.0.1:{port}", 30, tloop=loop, watchdog_intervall=30)
        client.application_uri = URI
        if certificate:
            client.set_security(policy, str(certificate), str(certificate.with_suffix(".pem")))
        client.connect()
        try:
            yield Plc(client)
        finally:
            client.disconnect()


class Plc:
    def __init__(self, client):
        self.client, self._index = client, client.get_namespace_index(NAMESPACE)

    def node(self, name):
        return self.client.get_node(f"ns={self._index};s={name}")

    def __getitem__(self, name):
        """The value, or None where its quality is bad."""
        read = self.node(name).read_data_value(raise_on_bad_status=False)
        return read.Value.Value if read.StatusCode.is_good() else None

    def write(self, values):
        """Write in one request, and return each status by name."""
        nodes = [self.node(name) for name in values]
        variants = [
            each if isinstance(each, ua.Variant) else ua.Variant(each) for each in values.values()
        ]
        codes = self.client.write_values(nodes, variants, raise_on_partial_error=False)
        return [code.name for code in codes]

    def wait(self, name, value):
        until(lambda: self[name] == value, what=f"{name} = {value!r}")

    def command(self, name, value):
        assert self.write({name: value}) == ["Good"]
        self.wait("Command.Busy", False)
        return self["Command.Ok"], self["Command.Message"]

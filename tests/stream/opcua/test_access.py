import shutil
import socket
import stat
from types import SimpleNamespace

import pytest
from asyncua import ua
from asyncua.crypto import security_policies
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from meltwatch_models.errors import InputError
from meltwatch_stream.opcua import certificates
from meltwatch_stream.opcua.access import Sessions
from meltwatch_stream.opcua.certificates import Certificates
from meltwatch_stream.opcua.server import broker_of
from meltwatch_stream.ports import free_port
from meltwatch_stream.settings import load_settings
from meltwatch_stream.store.folder import DataFolder, set_state
from tests.rig.commands import meltwatch
from tests.stream.opcua.plc import connect, make_certificate, serving


def configured(folder, *lines):
    """A settings file whose broker is absent, and the server's port."""
    port, config = free_port(), folder / "cell.toml"
    own = ['data_dir = "data"', f'broker = "127.0.0.1:{free_port()}"', f"opcua.port = {port}"]
    config.write_text("\n".join([*own, *lines]))
    return config, port


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    config, port = configured(folder)
    with serving(config) as server:
        yield SimpleNamespace(port=port, folder=folder / "data-opcua", server=server)


def test_by_default_it_is_encrypted_on_loopback(default, tmp_path):
    psutil = pytest.importorskip("psutil")
    sockets = psutil.Process(default.server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert stat.S_IMODE((default.folder / "server.key").stat().st_mode) == 0o600
    with pytest.raises(ua.UaError), connect(default.port):
        pass
    certificate = make_certificate(tmp_path, "hmi")
    shutil.copy(certificate, default.folder / "readers")
    policy = security_policies.SecurityPolicyAes256Sha256RsaPss
    with connect(default.port, certificate, policy) as plc:
        modes = {each.SecurityMode for each in plc.client.get_endpoints()}
    assert modes == {ua.MessageSecurityMode.SignAndEncrypt}


def test_a_client_gets_the_rights_of_the_folder_that_it_is_moved_to(default, tmp_path):
    certificate = make_certificate(tmp_path, "new")
    with pytest.raises(ua.uaerrors.BadUserAccessDenied), connect(default.port, certificate):
        pass
    (rejected,) = (default.folder / "rejected").glob("new-*")
    assert str(rejected) in default.server.output

    reader = rejected.rename(default.folder / "readers" / "new.der")
    with connect(default.port, certificate) as plc:
        assert plc["Result.Good"] is False
        assert "no broker" in plc["Alarm.Hint"]
        denied = plc.write({"Context.Layer": 1, "Command.AcknowledgeAll": True})
        assert denied == ["BadUserAccessDenied"] * 2
        assert plc["Context.Layer"] == 0

    reader.rename(default.folder / "writers" / "new.der")
    with connect(default.port, certificate) as plc:
        assert plc.write({"Context.Layer": 1}) == ["Good"]


@pytest.mark.parametrize(
    ("access", "status"), [("open-read", "BadUserAccessDenied"), ("open-write", "Good")]
)
def test_open_access(tmp_path, access, status):
    config, port = configured(tmp_path, f'opcua.access = "{access}"')
    with serving(config) as server, connect(port) as plc:
        assert plc["Monitor.Online"] is False
        assert plc.write({"Context.Layer": 1}) == [status]
        assert "Unencrypted" in server.output


def test_a_session_is_not_handed_to_another_connection():
    sessions = Sessions()
    session = sessions.create_session("first", external=True)
    assert sessions.lookup_external_session(session.auth_token) is None


def test_a_taken_port_is_explained(tmp_path):
    config, port = configured(tmp_path)
    with socket.create_server(("127.0.0.1", port)):
        assert "opcua.port" in meltwatch("opcua", "--config", config, status=2).stderr


@pytest.fixture
def store(tmp_path):
    store = Certificates(tmp_path / "certificates")
    store.own("Zelle ü 1", "192.0.2.7")
    return store


def test_the_server_keeps_its_certificate_and_names_a_wrong_key(store, tmp_path):
    own = store.own("renamed", "127.0.0.1")
    assert own.uri.endswith(":meltwatch:Zelle%20%C3%BC%201")
    shutil.copy(
        make_certificate(tmp_path, "other").with_suffix(".pem"), store.folder / "server.key"
    )
    with pytest.raises(InputError, match="not this certificate's"):
        store.own("c1", "127.0.0.1")


def test_certificates_as_tools_export_them(store, tmp_path):
    der = make_certificate(tmp_path, "plc").read_bytes()
    pem = x509.load_der_x509_certificate(der).public_bytes(Encoding.PEM)
    (store.folder / "writers" / "Thumbs.db").write_bytes(b"\xd0\xcf")
    (store.folder / "writers" / "old").mkdir()
    (store.folder / "writers" / "S7.CER").write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    assert store.admit(der) == ("S7", True)


def test_an_expired_certificate_is_refused(store, caplog):
    expired = make_certificate(store.folder / "writers", "plc", days=0)
    assert store.admit(expired.read_bytes()) is None
    assert "renew it" in caplog.text


def test_rejected_certificates_are_bounded_and_stay_in_their_folder(store, tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "MAX_REJECTED", 2)
    for _ in range(3):
        assert store.admit(make_certificate(tmp_path, "..plc:1").read_bytes()) is None
    assert [file.name[:5] for file in (store.folder / "rejected").iterdir()] == ["plc1-"] * 2


def test_without_a_broker_it_follows_its_own_monitor(tmp_path):
    settings, moved = load_settings(None, data_dir=tmp_path), "mqtt://127.0.0.1:45275"
    assert broker_of(settings).endswith(":1883")
    with (folder := DataFolder(tmp_path, create=True)).writing() as db:
        set_state(db, "broker", moved)
    with folder.monitoring():
        assert broker_of(settings) == moved
    assert broker_of(settings).endswith(":1883")

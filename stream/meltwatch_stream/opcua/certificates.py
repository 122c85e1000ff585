"""The folder of certificates: the server's own, and those of the clients that it lets in."""

import logging
import socket
from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from asyncua.crypto import cert_gen
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from meltwatch_models.errors import InputError
from meltwatch_models.output import whole_file

MAX_REJECTED = 20
_MAX_BYTES = 100_000
_VALID_DAYS = 7305
log = logging.getLogger("meltwatch")


class Client(NamedTuple):
    name: str
    may_write: bool


class Identity(NamedTuple):
    certificate_der: bytes
    key_pem: bytes
    uri: str


class Certificates:
    """A client is trusted if its very certificate lies in `readers` or `writers`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def own(self, cell: str, host: str) -> Identity:
        """The server's certificate and key, which are made on the first call."""
        certificate_file, key_file = self.folder / "server.der", self.folder / "server.key"
        try:
            for name in ("readers", "writers", "rejected"):
                (self.folder / name).mkdir(parents=True, exist_ok=True)
            if not certificate_file.exists():
                _create(certificate_file, key_file, cell, host)
            certificate, key_pem = _read(certificate_file), key_file.read_bytes()
            key = serialization.load_pem_private_key(key_pem, None)
            if key.public_key() != certificate.public_key():
                raise ValueError("the key is not this certificate's")
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
            uri, *_ = names.value.get_values_for_type(x509.UniformResourceIdentifier)
        except (OSError, ValueError, TypeError, x509.ExtensionNotFound) as error:
            raise InputError(
                f"cannot use {certificate_file} and {key_file.name}: {error}; they need a URI "
                "among the alternative names, and no password. Without server.der, both are "
                "made anew"
            ) from error
        return Identity(certificate.public_bytes(serialization.Encoding.DER), key_pem, uri)

    def admit(self, presented_der: bytes) -> Client | None:
        """Who this is. An unknown certificate is kept in `rejected`, ready to be moved."""
        presented = x509.load_der_x509_certificate(presented_der)
        for role in ("writers", "readers"):
            for file in sorted((self.folder / role).glob("*")):
                with suppress(OSError, ValueError):  # Thumbs.db and the like
                    if _read(file) == presented:
                        current = _is_current(presented, file)
                        return Client(file.stem, role == "writers") if current else None
        try:
            self._reject(presented)
        except (InputError, OSError) as error:
            log.warning("refused an unknown client, and could not keep its certificate: %s", error)
        return None

    def _reject(self, certificate: x509.Certificate) -> None:
        names = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        name = "".join(each for each in str(names[0].value if names else "") if each.isalnum())
        thumbprint = certificate.fingerprint(hashes.SHA1()).hex()  # as OPC UA tools show it
        file = self.folder / "rejected" / f"{name[:24]}-{thumbprint}.der"
        if file.exists():
            return
        with whole_file(file) as draft:
            draft.write_bytes(certificate.public_bytes(serialization.Encoding.DER))
        log.warning("refused an unknown client; to let it in, move %s to readers or writers", file)
        kept = sorted(file.parent.glob("*.der"), key=lambda each: each.stat().st_mtime)
        for oldest in kept[:-MAX_REJECTED]:
            oldest.unlink()


def _read(file: Path) -> x509.Certificate:
    with file.open("rb") as opened:
        content = opened.read(_MAX_BYTES)
    if b"-----BEGIN" in content:  # .cer and .crt files come in either form
        return x509.load_pem_x509_certificate(content)
    return x509.load_der_x509_certificate(content)


def _is_current(certificate: x509.Certificate, file: Path) -> bool:
    first, last = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if not (current := first <= datetime.now(UTC) <= last):
        log.warning("refused %s: it is valid from %s to %s; renew it", file, first, last)
    return current


def _create(certificate_file: Path, key_file: Path, cell: str, host: str) -> None:
    machine = socket.gethostname()
    names: list[x509.GeneralName] = [
        x509.UniformResourceIdentifier(f"urn:{quote(machine)}:meltwatch:{quote(cell)}"),
        x509.DNSName(machine.encode("idna").decode()),
    ]
    try:
        names.append(x509.IPAddress(ip_address(host)))
    except ValueError:
        names.append(x509.DNSName(host))
    key = cert_gen.generate_private_key()
    certificate = cert_gen.generate_self_signed_app_certificate(
        key,
        f"meltwatch {cell}".encode()[:64].decode(errors="ignore"),
        {},
        names,
        [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH],
        _VALID_DAYS,
    )
    key_file.unlink(missing_ok=True)
    key_file.touch(mode=0o600)
    key_file.write_bytes(cert_gen.dump_private_key_as_pem(key))
    with whole_file(certificate_file) as draft:
        draft.write_bytes(certificate.public_bytes(serialization.Encoding.DER))

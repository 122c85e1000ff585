"""Who may connect to the server, and who may write."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.internal_server import InternalServer
from asyncua.server.user_managers import UserManager

from meltwatch_stream.opcua.certificates import Certificates, Client
from meltwatch_stream.settings import Settings

MAX_CLIENTS = 50
MAX_REQUEST_BYTES = 1_000_000
_ENCRYPTED = [
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
]


@dataclass
class OpcUaUser(User):
    may_write: bool = False


class Sessions(InternalServer):
    def lookup_external_session(self, auth_token: ua.NodeId) -> None:
        """A new connection gets a new session.

        asyncua would hand over an old one for its token, a mere counter, before any check.
        """


class _Door(UserManager):
    def __init__(self, admit: Certificates | Client) -> None:
        self._admit = admit

    def get_user(
        self,
        iserver: InternalServer,
        username: str | None = None,
        password: str | None = None,
        certificate: Any = None,
    ) -> OpcUaUser | None:
        if isinstance(self._admit, Client):
            client: Client | None = self._admit
        else:
            # asyncua opens unencrypted channels for discovery. Those carry no certificate.
            client = self._admit.admit(certificate) if certificate else None
        return client and OpcUaUser(UserRole.User, client.name, client.may_write)


async def guard(server: Server, settings: Settings) -> str:
    """Set `server` up as `opcua.access` says, and tell in words who gets in."""
    opcua = settings.opcua
    server.iserver.max_connections = MAX_CLIENTS
    server.limits.max_message_size = MAX_REQUEST_BYTES
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    if opcua.access != "certificates":
        # Never beside certificates: an unencrypted client can show one that is not its own.
        may_write = opcua.access == "open-write"
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        server.iserver.set_user_manager(_Door(Client("anonymous", may_write)))
        await server.set_application_uri("urn:meltwatch:server")
        return f"Unencrypted: anyone who reaches the port can {'write' if may_write else 'read'}."
    # Beside the data folder, since copies of that should not carry a private key.
    certificates = Certificates(opcua.certificates or Path(f"{settings.folder.resolve()}-opcua"))
    own = certificates.own(settings.cell, opcua.host)
    await server.load_certificate(own.certificate_der, "der")
    await server.load_private_key(own.key_pem, format="pem")
    await server.set_application_uri(own.uri)
    server.set_security_policy(_ENCRYPTED)
    server.iserver.set_user_manager(_Door(certificates))
    return f"Clients need their certificate in readers or writers, in {certificates.folder}"

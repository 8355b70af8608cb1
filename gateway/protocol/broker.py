"""Where a broker is, and how to prove who we are to it."""

import ipaddress
import ssl
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from pulsegate.common.errors import InputError
from pulsegate.common.settings import Settings

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Address(NamedTuple):
    host: str
    port: int
    tls: bool
    username: str | None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


class BrokerUrlError(InputError, ValueError):
    """Also a ValueError, so that a config file's reader adds the key to the message."""


def parse_url(url: str) -> Address:
    """Read `mqtt://HOST[:PORT]` or `mqtts://[USER@]HOST[:PORT]`. No error repeats a password."""
    if ":" in url.split("://")[-1].rpartition("@")[0]:
        raise BrokerUrlError("the broker URL holds a password. Put it in a file, and set password_file")
    try:
        parts = urlsplit(url.strip())
        if parts.scheme not in DEFAULT_PORTS:
            raise ValueError("it must start with mqtt:// or mqtts://")
        if not parts.hostname or any(character.isspace() for character in parts.hostname):
            raise ValueError("it names no host")
        parts.hostname.encode("idna")
        if parts.port == 0:
            raise ValueError("the port is 0")
        if parts.path.strip("/") or parts.query or parts.fragment:
            raise ValueError("nothing may follow the port")
    except ValueError as error:
        raise BrokerUrlError(
            f"bad broker URL {url!r}: {error}. Write it like mqtt://127.0.0.1:1883 or mqtts://HOST:8883"
        ) from error
    port = parts.port or DEFAULT_PORTS[parts.scheme]
    return Address(parts.hostname, port, parts.scheme == "mqtts", unquote(parts.username or "") or None)


class _TlsSocket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()  # paho would leave it open.
            raise


class BrokerConfig(Settings, frozen=True, kw_only=True):
    url: str
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    """The authority that signed the broker's certificate; by default, those that the system trusts."""
    cert_file: Path | None = None
    key_file: Path | None = None
    protocol: Literal["5", "3.1.1"] = "5"
    allow_plaintext: bool = False

    def __post_init__(self) -> None:
        address = self.address
        if not (address.tls or address.is_loopback or self.allow_plaintext):
            raise BrokerUrlError(
                f"mqtt:// would send health data to {address.host} unencrypted. Use mqtts://, "
                "or accept that with `allow_plaintext=True` (in a config: allow_plaintext = true)"
            )
        if not address.tls and (self.ca_file or self.cert_file):
            raise BrokerUrlError("certificates are set, but mqtt:// does not use them. Use mqtts://")
        if self.key_file and not self.cert_file:
            raise BrokerUrlError("key_file needs cert_file")
        if self.password_file and not (self.username or address.username):
            raise BrokerUrlError("password_file needs username")

    @property
    def address(self) -> Address:
        return parse_url(self.url)

    def read_password(self) -> bytes | None:
        try:
            return self.password_file.read_bytes().rstrip(b"\r\n") if self.password_file else None
        except OSError as error:
            raise InputError(f"cannot read password_file {self.password_file}: {error.strerror}") from error

    def tls_context(self) -> ssl.SSLContext | None:
        """A context that verifies the broker's certificate and name; None for plain text."""
        if not self.address.tls:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(f"cannot use ca_file {self.ca_file}: {error.strerror}") from error
        if self.cert_file:
            try:
                context.load_cert_chain(self.cert_file, self.key_file, password="")  # Never prompt.
            except OSError as error:
                raise InputError(
                    f"cannot use cert_file {self.cert_file} with key_file {self.key_file}: {error.strerror}"
                ) from error
        context.sslsocket_class = _TlsSocket
        return context

"""One gRPC stream between the coordinator and each site, over mutual TLS. It carries bytes, and never code.

Flower's own link, SuperLink and SuperNode, sends the sites an app to run. As of Flower 1.42, only apps
from its online hub can be signed, a `Message` cannot be made outside its runtime, and the older
`start_server` is deprecated and checks no site's certificate.
"""

import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import grpc
from cryptography import x509

from pulsegate.common.errors import InputError
from pulsegate.models.lab.federated.keys import COORDINATOR_NAME, Identity

SERVICE, METHOD = "pulsegate.Federation", "Join"
LARGEST_MESSAGE_BYTES = 32 << 20
RETRY_S = 0.5

_OPTIONS = [
    ("grpc.max_receive_message_length", LARGEST_MESSAGE_BYTES),
    # Firewalls drop a connection that is silent while the other sites join or work.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 30_000),
]


class _Line(NamedTuple):
    """None in either queue means that the site has gone."""

    requests: queue.SimpleQueue[bytes | None]
    replies: queue.SimpleQueue[bytes | None]


class Switchboard:
    """The coordinator's end. A site is known by its certificate, and never by what it says."""

    address: str

    def __init__(self, roster: Mapping[x509.Certificate, str], tell: Callable[[str], None]) -> None:
        self.expected = sorted(roster.values())
        self._roster, self._tell = roster, tell
        self._lines: dict[str, _Line] = {}
        self._changed = threading.Condition()
        self._has_begun = False

    def gather(self, wait_s: int) -> list[str]:
        """Wait for all sites, but no longer than this, and admit none after that."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._lines) == len(self.expected), wait_s)
            self._has_begun = True
            return sorted(self._lines)

    def exchange(self, sites: list[str], request: bytes, timeout_s: float) -> dict[str, bytes]:
        """Ask the sites at once. One that has gone, or takes too long, has no entry."""
        with self._changed:
            asked = {site: self._lines[site] for site in sites if site in self._lines}
        for line in asked.values():
            line.requests.put(request)
        deadline_s, answers = time.monotonic() + timeout_s, {}
        for site, line in asked.items():
            with suppress(queue.Empty):
                if (reply := line.replies.get(timeout=max(0, deadline_s - time.monotonic()))) is not None:
                    answers[site] = reply
        return answers

    def join(self, replies: Iterator[bytes], context: Any) -> Iterator[bytes]:
        name, line = self._admit(context)

        def hang_up() -> None:
            with self._changed:
                del self._lines[name]
            line.requests.put(None)
            line.replies.put(None)

        if not context.add_callback(hang_up):  # The stream has ended already.
            hang_up()
        self._tell(f"{name} has joined.")
        with suppress(grpc.RpcError, StopIteration):
            for request in iter(line.requests.get, None):
                yield request
                line.replies.put(next(replies))

    def _admit(self, context: Any) -> tuple[str, _Line]:
        name = self._roster.get(
            x509.load_pem_x509_certificate(context.auth_context()["x509_pem_cert"][0]), ""
        )
        with self._changed:
            if not name:
                self._tell("Refused a key that is not in the folder of keys.")
                context.abort(grpc.StatusCode.PERMISSION_DENIED, "this key has been withdrawn")
            if name in self._lines:
                context.abort(grpc.StatusCode.PERMISSION_DENIED, f"{name} has joined already")
            if self._has_begun:
                context.abort(grpc.StatusCode.PERMISSION_DENIED, "the run has begun without this site")
            line = self._lines[name] = _Line(queue.SimpleQueue(), queue.SimpleQueue())
            self._changed.notify_all()
        return name, line


@contextmanager
def listen(address: str, identity: Identity, switchboard: Switchboard) -> Iterator[None]:
    """Port 0 takes a free one, which `switchboard.address` then shows."""
    host, _ = _split(address)
    server = grpc.server(
        ThreadPoolExecutor(len(switchboard.expected) + 4), options=[*_OPTIONS, ("grpc.so_reuseport", 0)]
    )
    methods = {METHOD: grpc.stream_stream_rpc_method_handler(switchboard.join)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])
    tls = grpc.ssl_server_credentials(
        [(identity.key_pem, identity.certificate_pem)], identity.root_pem, require_client_auth=True
    )
    try:
        switchboard.address = f"{host}:{server.add_secure_port(address, tls)}"
    except RuntimeError as error:
        raise InputError(
            f"cannot listen on {address}: the port is in use, or the address is not this machine's"
        ) from error
    server.start()
    try:
        yield
    finally:
        server.stop(None).wait()


def attend(address: str, identity: Identity, wait_s: float, answer: Callable[[bytes], bytes | None]) -> None:
    """A site's end: answer requests until `answer` gives None. The coordinator may start later."""
    deadline_s, has_begun = time.monotonic() + wait_s, False
    while True:
        replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        try:
            with closing(_channel(address, identity)) as channel:
                for request in channel.stream_stream(f"/{SERVICE}/{METHOD}")(iter(replies.get, None)):
                    has_begun = True
                    if (reply := answer(request)) is None:
                        return
                    replies.put(reply)
            raise ConnectionError(f"the coordinator at {address} hung up before the end of the run")
        except grpc.RpcError as error:
            if has_begun:
                raise ConnectionError(f"lost the coordinator at {address}: {error.details()}") from None
            if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                raise InputError(f"the coordinator refused this site: {error.details()}") from None
            if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                raise InputError(
                    "the coordinator runs another version. Install the same pulsegate on both"
                ) from None
            if re.search(r"(?i)\b(tls|ssl) handshake failed", error.details()):
                raise InputError(
                    f"{address} is not the coordinator that made this key. Check the address and the key file"
                ) from None
            if time.monotonic() > deadline_s:
                raise ConnectionError(f"no coordinator answered at {address} within {wait_s:g} s") from None
        finally:
            replies.put(None)
        time.sleep(RETRY_S)


def _channel(address: str, identity: Identity) -> Any:
    options = [
        *_OPTIONS,
        ("grpc.ssl_target_name_override", COORDINATOR_NAME),
        ("grpc.enable_http_proxy", _split(address)[0] not in ("127.0.0.1", "localhost", "[::1]")),
        ("grpc.service_config_disable_resolution", 1),
        ("grpc.use_local_subchannel_pool", 1),  # Or a retry would inherit the last attempt's back-off.
    ]
    tls = grpc.ssl_channel_credentials(identity.root_pem, identity.key_pem, identity.certificate_pem)
    return grpc.secure_channel(address, tls, options)


def _split(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise InputError(f"{address!r} is not an address. Write HOST:PORT, such as 192.168.1.20:9470")
    return match[1], int(match[2])

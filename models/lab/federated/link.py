"""Flower's streaming service over mutual TLS.

Not SuperLink and SuperNode: there the coordinator sends code for the sites to run, and a site could no
longer promise what leaves it. Flower's own start-up functions never ask for a client's certificate.
"""

import queue
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any

import grpc
from cryptography import x509
from flwr.common import Code, FitIns, FitRes, Parameters, Status, serde
from flwr.proto import transport_pb2, transport_pb2_grpc
from flwr.server import SimpleClientManager
from flwr.server.server import fit_clients
from flwr.server.superlink.fleet.grpc_bidi.flower_service_servicer import FlowerServiceServicer
from flwr.server.superlink.fleet.grpc_bidi.grpc_bridge import GrpcBridgeClosed
from flwr.server.superlink.fleet.grpc_bidi.grpc_client_proxy import GrpcClientProxy

from pulsegate.common.errors import InputError
from pulsegate.models.lab.federated.keys import COORDINATOR_NAME, Identity

LARGEST_MESSAGE_BYTES = 32 << 20
RETRY_S = 0.5

_OPTIONS = [
    ("grpc.max_receive_message_length", LARGEST_MESSAGE_BYTES),
    # Firewalls drop a connection that is silent while the other sites join or work.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 30_000),
]


class Switchboard(transport_pb2_grpc.FlowerServiceServicer):  # type: ignore[misc, unused-ignore]
    """The coordinator's end. A site is known by its certificate, and never by what it says."""

    address: str

    def __init__(self, roster: Mapping[x509.Certificate, str], tell: Callable[[str], None]) -> None:
        self.expected = sorted(roster.values())
        self._roster, self._tell = roster, tell
        self._sites = SimpleClientManager()
        self._has_begun = False

    def gather(self, wait_s: int) -> list[str]:
        """Wait for all sites, but no longer than this, and admit none after that."""
        self._sites.wait_for(len(self.expected), wait_s)
        self._has_begun = True
        return sorted(self._sites.all())

    def exchange(self, sites: list[str], request: bytes, timeout_s: float) -> dict[str, bytes]:
        """Ask the sites at once. One that has gone, or takes too long, has no entry."""
        instruction, connected = FitIns(_parameters(request), {}), dict(self._sites.all())
        asked = [(connected[site], instruction) for site in sites if site in connected]
        answered, _ = fit_clients(asked, len(self.expected), timeout_s, group_id=0)
        return {site.cid: b"".join(result.parameters.tensors) for site, result in answered}

    def Join(self, replies: Iterator[Any], context: Any) -> Iterator[Any]:
        name = self._roster.get(x509.load_pem_x509_certificate(context.auth_context()["x509_pem_cert"][0]))
        if name is None:
            self._tell("Refused a key that is not in the folder of keys.")
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "this key has been withdrawn")
        elif name in self._sites.all():
            context.abort(grpc.StatusCode.PERMISSION_DENIED, f"{name} has joined already")
        elif self._has_begun:
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "the run has begun without this site")
        else:
            self._tell(f"{name} has joined.")
            servicer = FlowerServiceServicer(
                self._sites, grpc_client_proxy_factory=lambda _, bridge: GrpcClientProxy(name, bridge)
            )
            with suppress(GrpcBridgeClosed, grpc.RpcError):
                yield from servicer.Join(replies, context)


@contextmanager
def listen(address: str, identity: Identity, switchboard: Switchboard) -> Iterator[None]:
    """Port 0 takes a free one, which `switchboard.address` then shows."""
    host, _ = _split(address)
    server = grpc.server(
        ThreadPoolExecutor(len(switchboard.expected) + 4), options=[*_OPTIONS, ("grpc.so_reuseport", 0)]
    )
    transport_pb2_grpc.add_FlowerServiceServicer_to_server(switchboard, server)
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
        replies: queue.SimpleQueue[transport_pb2.ClientMessage | None] = queue.SimpleQueue()
        try:
            with closing(_channel(address, identity)) as channel:
                stub = transport_pb2_grpc.FlowerServiceStub(channel)
                for message in stub.Join(iter(replies.get, None)):
                    has_begun = True
                    if (reply := answer(b"".join(message.fit_ins.parameters.tensors))) is None:
                        return
                    result = FitRes(Status(Code.OK, ""), _parameters(reply), 0, {})
                    replies.put(transport_pb2.ClientMessage(fit_res=serde.fit_res_to_proto(result)))
            raise ConnectionError(f"the coordinator at {address} hung up before the end of the run")
        except grpc.RpcError as error:
            if has_begun:
                raise ConnectionError(f"lost the coordinator at {address}: {error.details()}") from None
            if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                raise InputError(f"the coordinator refused this site: {error.details()}") from None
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


def _parameters(message: bytes) -> Parameters:
    return Parameters([message], "application/json")

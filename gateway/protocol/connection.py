"""A broker connection that keeps coming back."""

import logging
import random
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from pulsegate.gateway.protocol.broker import BrokerConfig
from pulsegate.gateway.protocol.buffered_client import BufferedClient
from pulsegate.gateway.protocol.echoes import Echoes

log = logging.getLogger(__name__)

KEEPALIVE_S = 10
RETRY_FIRST_S = 0.1
RETRY_MAX_S = 5.0
STABLE_AFTER_S = 1.0
CLOSE_WAIT_S = 0.5
UNSUPPORTED_PROTOCOL = 132
LOGIN_REFUSALS = {133, 134, 135, 138, 140}
BURST_MESSAGES = 200
BEHIND_AFTER_S = 2.0
CATCH_UP_S = 5.0


class Received(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    ack: Callable[[], object]
    """With `manual_ack`, call it from any thread once the message is safe."""


class Listener:
    """What a connection tells its owner, always on the connection's thread."""

    def will(self) -> tuple[str, bytes] | None:
        """The topic and payload of a retained last will. Asked before each attempt to connect."""
        return None

    def on_connect(self) -> None:
        """Connected and subscribed. Whatever the last connection left unconfirmed is forgotten."""

    def on_message(self, message: Received) -> None:
        pass

    def on_confirm(self, message_id: int, refusal: str | None) -> None:
        """The broker took a publication, or said why not."""

    def on_turn(self) -> float:
        """Called after traffic and after `wake`. Returns the most seconds until the next call.

        Raise OSError to give this connection up for a new one.
        """
        return 1.0


class Connection:
    """Connects in the background, and again after each loss, with a growing and jittered wait.

    Each attempt gets a new paho client: an old one would send its unconfirmed messages again, stale
    retained ones among them, ahead of anything urgent.
    """

    def __init__(
        self,
        config: BrokerConfig,
        client_id: str,
        listener: Listener | None = None,
        *,
        subscriptions: Sequence[str] = (),
        subscription_qos: int = 1,
        unsubscriptions: Sequence[str] = (),
        own_topics: Sequence[str] = (),
        session_expiry_s: int = 0,
        manual_ack: bool = False,
        receive_maximum: int = 100,
    ) -> None:
        """`unsubscriptions` are taken out of a session that the broker has kept.

        What is published on `own_topics` must come back before it counts as taken, if the broker turns
        out to speak only MQTT 3.1.1.
        """
        self.address = config.address
        self.connected = threading.Event()
        self.problem: str | None = None
        """Why there is no connection, once an attempt has failed."""
        self.refused = False
        """Whether the problem is a login or a certificate, which waiting will not mend."""
        self.max_in_flight = 20
        self.max_packet_bytes = 2**28
        self._drained_s = time.monotonic()
        self._behind_until_s = 0.0
        self._messages_read = 0
        self._echoes: Echoes | None = None
        self._config = config
        self._client_id = client_id
        self._listener = listener or Listener()
        self._subscriptions = [(topic_filter, subscription_qos) for topic_filter in subscriptions]
        self._unsubscriptions = list(unsubscriptions)
        self._own_topics = own_topics
        self._session_expiry_s = session_expiry_s
        self._manual_ack = manual_ack
        self._receive_maximum = receive_maximum
        self._password = config.read_password()
        self._tls = config.tls_context()
        self._client: Client | None = None
        self._connack: ReasonCode | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)

    def start(self) -> Self:
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._thread.start()
        return self

    __enter__ = start

    @property
    def is_prompt(self) -> bool:
        """False while, and just after, this process has been too busy or frozen to read."""
        now_s = time.monotonic()
        return now_s - self._drained_s < BEHIND_AFTER_S and now_s >= self._behind_until_s

    def publish(self, topic: str, payload: bytes, *, qos: int = 1, retain: bool = False) -> int | None:
        """Send from any thread. Returns the id that `on_confirm` will name, or None while offline."""
        client, echoes = self._client, self._echoes
        if client is None:
            return None
        message_id = client.publish(topic, payload, qos, retain).mid
        if echoes:
            echoes.expect(message_id, topic, payload)
        return message_id

    def wake(self) -> None:
        """Have `on_turn` called soon."""
        if self._client:
            with suppress(OSError):  # Woken enough already, or closed.
                self._waker.send(b"!")

    def close(self) -> None:
        """Say goodbye, so that the broker drops the last will."""
        self._closing.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join(CLOSE_WAIT_S)  # An attempt to connect cannot be interrupted.

    def __exit__(self, *_: object) -> None:
        self.close()

    def _keep_connected(self) -> None:
        wait_s = RETRY_FIRST_S
        with self._woken, self._waker:
            while not self._closing.is_set():
                began_s = time.monotonic()
                self._attempt(use_v5=self._config.protocol == "5")
                if self._connack is not None and self._connack.value == UNSUPPORTED_PROTOCOL:
                    self._attempt(use_v5=False)
                was_stable = self._connack == "Success" and time.monotonic() - began_s > STABLE_AFTER_S
                wait_s = RETRY_FIRST_S if was_stable else min(2 * wait_s, RETRY_MAX_S)
                self._closing.wait(random.uniform(wait_s / 2, wait_s))

    def _attempt(self, *, use_v5: bool) -> None:
        """One connection, from the first packet to its loss."""
        self._connack = None
        has_fallen_back = not use_v5 and self._config.protocol == "5"
        must_check = has_fallen_back and self._own_topics
        self._echoes = Echoes(self._own_topics, self._listener.on_confirm) if must_check else None
        client = self._new_client(use_v5)
        problem, refused = "the connection was lost", False
        try:
            self._connect(client, use_v5)
            self._serve(client)
        except OSError as error:
            problem = error.strerror or str(error)
            refused = isinstance(error, ssl.SSLCertVerificationError)
        except Exception:  # A fresh connection puts both directions back into a known state.
            log.exception("Connecting to %s again after an unexpected error", self.address)
        finally:
            self._client = None
            self.connected.clear()
            if leftover := client.socket():
                leftover.close()
        if self._connack is not None and self._connack.is_failure:
            problem, refused = f"it answered '{self._connack}'", self._connack.value in LOGIN_REFUSALS
        if problem != self.problem and not self._closing.is_set():
            log.warning("No connection to the broker at %s: %s", self.address, problem)
        self.problem, self.refused = problem, refused

    def _new_client(self, use_v5: bool) -> BufferedClient:
        client = BufferedClient(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=None if use_v5 else not self._session_expiry_s,
            protocol=MQTTv5 if use_v5 else MQTTv311,
            reconnect_on_failure=False,
            manual_ack=self._manual_ack,
        )
        client.max_inflight_messages = self.max_in_flight  # paho cannot change it on a live connection.
        if username := self._config.username or self.address.username:
            client.username_pw_set(username, self._password)  # type: ignore[arg-type]  # Bytes work too.
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_connect = self._on_connack
        client.on_subscribe = self._on_suback
        client.on_message = self._on_message
        client.on_publish = self._on_puback
        client.on_socket_register_write = lambda *_: self.wake()  # Only our thread touches the socket.
        return client

    def _connect(self, client: Client, use_v5: bool) -> None:
        if will := self._listener.will():
            client.will_set(*will, qos=1, retain=True)
        options: dict[str, Any] = {}
        if use_v5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = self._session_expiry_s
            properties.ReceiveMaximum = self._receive_maximum
            options = {"clean_start": not self._session_expiry_s, "properties": properties}
        client.connect(self.address.host, self.address.port, KEEPALIVE_S, **options)

    def _serve(self, client: BufferedClient) -> None:
        stream = client.socket()
        assert isinstance(stream, socket.socket)
        self._drained_s = began_s = time.monotonic()
        while not self._closing.is_set():
            if not self._client and time.monotonic() - began_s > 2 * KEEPALIVE_S:
                raise TimeoutError("it has not confirmed the subscriptions")  # An overloaded one drops that.
            if self._echoes:
                self._echoes.give_up_on_overdue()
            wait_s = min(self._listener.on_turn(), 1.0) if self._client else 1.0
            if not _write_together(client, stream) or client.loop_misc() or not client.socket():
                return
            buffered = client.unread or (isinstance(stream, ssl.SSLSocket) and stream.pending())
            unsent = [stream] if client.want_write() else []
            readable, _, _ = select.select([stream, self._woken], unsent, [], 0 if buffered else wait_s)
            if self._woken in readable:
                self._woken.recv(4096)
            if not (buffered or stream in readable):
                self._note_drained()
            elif not self._read_burst(client):
                return
        client.disconnect()
        client.loop_write()

    def _read_burst(self, client: Client) -> bool:
        """paho reads one packet a call, and a whole turn for each would double the cost. False on a loss."""
        for _ in range(BURST_MESSAGES):
            read_before = self._messages_read
            if client.loop_read() or not client.socket():
                return False
            if self._messages_read == read_before:
                self._note_drained()
                break
        return True

    def _note_drained(self) -> None:
        now_s = time.monotonic()
        if now_s - self._drained_s >= BEHIND_AFTER_S:
            self._behind_until_s = now_s + CATCH_UP_S  # The broker may hold more than the socket did.
        self._drained_s = now_s

    def _on_connack(
        self, client: Client, _data: object, _flags: object, reason: ReasonCode, limits: Properties | None
    ) -> None:
        self._connack = reason
        if reason.is_failure:
            return
        self.max_in_flight = min(getattr(limits, "ReceiveMaximum", 20), 20)
        self.max_packet_bytes = getattr(limits, "MaximumPacketSize", 2**28)
        if self._unsubscriptions:
            client.unsubscribe(self._unsubscriptions)
        if self._all_subscriptions():
            client.subscribe(self._all_subscriptions())
        else:
            self._become_ready(client)

    def _all_subscriptions(self) -> list[tuple[str, int]]:
        return self._subscriptions + [(topic_filter, 0) for topic_filter in self._own_topics if self._echoes]

    def _on_suback(
        self, client: Client, _data: object, _id: int, reasons: list[ReasonCode], _properties: object
    ) -> None:
        for (topic_filter, _), reason in zip(self._all_subscriptions(), reasons, strict=False):
            if reason.is_failure:
                log.warning("The broker refused the subscription to %s: %s", topic_filter, reason)
        self._become_ready(client)

    def _become_ready(self, client: Client) -> None:
        if self.problem:
            log.warning("Connected to the broker at %s", self.address)
        self._client = client
        self.problem, self.refused = None, False
        self._listener.on_connect()
        self.connected.set()

    def _on_message(self, client: Client, _data: object, message: MQTTMessage) -> None:
        self._messages_read += 1
        ack = partial(client.ack, message.mid, message.qos)
        try:
            received = Received(message.topic, bytes(message.payload), message.retain, ack)
            if not (self._echoes and self._echoes.take(received.topic, received.payload)):
                self._listener.on_message(received)
        except Exception:  # One bad message must not stop the rest.
            log.exception("Could not handle a message from the broker")

    def _on_puback(
        self, _client: Client, _data: object, message_id: int, reason: ReasonCode, _properties: object
    ) -> None:
        if not (self._echoes and self._echoes.start_waiting(message_id)):
            self._listener.on_confirm(message_id, str(reason) if reason.is_failure else None)


def _write_together(client: Client, stream: socket.socket) -> bool:
    """Send what is queued in few segments, the last without the usual 40 ms wait. False if the link broke."""
    if client.want_write():
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 0)
        if client.loop_write() or not client.socket():
            return False
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return True

"""Turns what the broker delivers into checked messages, or says why it cannot."""

from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from pulsegate.gateway.protocol import wire
from pulsegate.gateway.protocol.lora_frame import LoraReport
from pulsegate.gateway.protocol.messages import BODY_BY_TOPIC, Envelope, Strip, Vitals
from pulsegate.gateway.protocol.status import Dropped, Status
from pulsegate.gateway.protocol.topics import PREFIX, split_topic
from pulsegate.hub.ingest.lorawan import Uplink, read_uplink

MAX_SEQ = 2**53
MAX_EARLIER_STREAMS = 100
MAX_STRIP_S = 600
MAX_MEASURE = 1e7

Reason = Literal["oversized", "malformed", "foreign", "unknown_eui", "revoked", "over_limit", "unstorable"]
Content = wire.Message | Status | Dropped | LoraReport | Uplink

_DECODERS = {kind.topic: msgspec.json.Decoder(kind).decode for kind in (Status, Dropped, LoraReport)}


class Delivery(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    received_s: float


class Refusal(NamedTuple):
    reason: Reason
    detail: str
    envelope: Envelope | None = None
    """Where it could be read, so that the hub does not ask for this message for ever."""


class Arrival(NamedTuple):
    delivery: Delivery
    device: str | None
    """From the topic, which the broker's ACL vouches for."""
    content: Content | Refusal


def read_delivery(delivery: Delivery) -> Arrival | None:
    """None for what carries no news: a cleared retained message, an uplink on another port."""
    topic, payload = delivery.topic, delivery.payload
    device, leaf = split_topic(topic) or (None, "")
    if not payload:
        return None
    if len(payload) > wire.MAX_PAYLOAD_BYTES:
        detail = f"it is over the limit of {wire.MAX_PAYLOAD_BYTES} bytes"
        return Arrival(delivery, device, Refusal("oversized", detail))
    try:
        if not topic.startswith(PREFIX):
            uplink = read_uplink(topic, payload, delivery.received_s)
            return Arrival(delivery, None, uplink) if uplink else None
        content = _decode(leaf, payload)
    except (ValueError, OverflowError, RecursionError) as error:
        return Arrival(delivery, device, Refusal("malformed", str(error), _envelope_of(payload, device)))
    speaker = content.envelope.device if isinstance(content, wire.Message) else content.device
    if speaker != device:
        return Arrival(delivery, device, Refusal("foreign", "it names another device than its topic"))
    return Arrival(delivery, device, content)


def _decode(leaf: str, payload: bytes) -> wire.Message | Status | Dropped | LoraReport:
    if b"\\u0000" in payload:
        raise ValueError("it holds a NUL character")
    if leaf in BODY_BY_TOPIC:
        message = wire.decode(leaf, payload)
        if isinstance(message.body, Vitals):
            _check_measures(message.body)
        elif (
            isinstance(message.body, Strip) and len(message.body.samples) > MAX_STRIP_S * message.body.rate_hz
        ):
            raise ValueError(f"the strip is longer than {MAX_STRIP_S} s")
        return message
    if leaf not in _DECODERS:
        raise ValueError("its topic names no valid device")
    content: Status | Dropped | LoraReport = _DECODERS[leaf](payload)  # type: ignore[assignment]
    if isinstance(content, LoraReport):
        _check_measures(content)
        return content
    ends = stream_ends(content)
    if len(ends) > MAX_EARLIER_STREAMS + 1 or not all(
        1 <= len(stream) <= 64 and 0 <= last_seq <= MAX_SEQ for stream, last_seq in ends.items()
    ):
        raise ValueError("its streams or their last_seq are out of range")
    if isinstance(content, Dropped) and content.first_seq > content.last_seq:
        raise ValueError("first_seq lies after last_seq")
    return content


def stream_ends(content: Status | Dropped) -> dict[str, int]:
    earlier = content.earlier_streams if isinstance(content, Status) else {}
    return earlier | {content.stream: content.last_seq or 0}


def _check_measures(body: Vitals | LoraReport) -> None:
    if any(type(value) is float and abs(value) > MAX_MEASURE for value in msgspec.structs.astuple(body)):
        raise ValueError("a measurement is out of all range")


def _envelope_of(payload: bytes, device: str | None) -> Envelope | None:
    with suppress(ValueError, RecursionError):
        envelope = msgspec.json.decode(payload, type=Envelope)
        if envelope.device == device and envelope.stream.isprintable():
            return envelope
    return None

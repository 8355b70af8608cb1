"""Messages as JSON bytes, and back."""

from typing import NamedTuple

import msgspec

from pulsegate.common.errors import PulsegateError
from pulsegate.gateway.protocol.messages import BODY_BY_TOPIC, Body, Envelope

MAX_PAYLOAD_BYTES = 256 * 1024

_encode = msgspec.json.Encoder().encode
_decode_envelope = msgspec.json.Decoder(Envelope).decode
_decode_body = {leaf: msgspec.json.Decoder(body).decode for leaf, body in BODY_BY_TOPIC.items()}


class WireError(PulsegateError, ValueError):
    """A payload is not the message that its topic promises. Count it and go on."""


class Message(NamedTuple):
    envelope: Envelope
    body: Body


def encode(envelope: Envelope, body: Body) -> bytes:
    """One flat JSON object with the fields of both. A number that is not finite becomes null."""
    return _encode(envelope)[:-1] + b"," + _encode(body)[1:]


def decode(leaf: str, payload: bytes) -> Message:
    """A journalled message. Unknown fields are ignored."""
    if leaf not in _decode_body:
        raise WireError("not a journalled topic")
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise WireError(f"{len(payload)} bytes is over the limit of {MAX_PAYLOAD_BYTES}")
    try:
        return Message(_decode_envelope(payload), _decode_body[leaf](payload))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise WireError(str(error)) from error

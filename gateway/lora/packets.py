"""Point-to-point packets: an encrypted status frame one way, and a signed reply the other.

    uplink   kind (1) | address (4) | counter (4) | salt (4) | frame (9) | tag (8)
    reply    kind (1) | address (4) | counter (4) | tag (8)

An uplink is AES-128-CCM with its 13-byte header as the nonce. The counter is stored before use, and the
random salt keeps nonces apart even if that store is lost. A reply's tag also covers the header of the
uplink that it answers, so a recorded reply acknowledges nothing else.
"""

import hashlib
import hmac
import os
import struct
from dataclasses import dataclass
from enum import IntEnum

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESCCM

from pulsegate.common.errors import PulsegateError
from pulsegate.gateway.protocol.lora_frame import FRAME_BYTES

TAG_BYTES = 8
_UPLINK_HEADER = struct.Struct(">B4sI4s")
_REPLY_HEADER = struct.Struct(">B4sI")
UPLINK_BYTES = _UPLINK_HEADER.size + FRAME_BYTES + TAG_BYTES
REPLY_BYTES = _REPLY_HEADER.size + TAG_BYTES


class Kind(IntEnum):
    """The high four bits are the format's version."""

    UNCONFIRMED = 0x10
    CONFIRMED = 0x11
    STORED = 0x12
    """The bridge has the report on disk."""
    STALE = 0x13
    """The bridge has seen this counter before. The reply holds the highest that it knows."""


class PacketError(PulsegateError):
    """Its one argument is the name under which the drop is counted."""


@dataclass(frozen=True)
class Header:
    confirmed: bool
    address: bytes
    counter: int


@dataclass(frozen=True)
class Reply:
    kind: Kind
    counter: int


def read_header(uplink: bytes) -> Header:
    """Nothing in it can be trusted until `DeviceKey.unseal` has passed."""
    if len(uplink) > UPLINK_BYTES:
        raise PacketError("oversized")
    if len(uplink) < UPLINK_BYTES or uplink[0] not in (Kind.UNCONFIRMED, Kind.CONFIRMED):
        raise PacketError("malformed")
    kind, address, counter, _ = _UPLINK_HEADER.unpack_from(uplink)
    return Header(kind == Kind.CONFIRMED, address, counter)


class DeviceKey:
    """All is derived from the key and the device's name, so devices that share a key share no nonce."""

    def __init__(self, device: str, key: bytes) -> None:
        def derive(purpose: str) -> bytes:
            return hmac.digest(key, f"pulsegate/v1/lora/{purpose}/{device}".encode(), hashlib.sha256)

        self.device = device
        self.address = derive("address")[:4]
        self._cipher = AESCCM(derive("uplink")[:16], TAG_BYTES)
        self._reply_key = derive("reply")

    def seal(self, frame: bytes, counter: int, *, confirmed: bool) -> bytes:
        kind = Kind.CONFIRMED if confirmed else Kind.UNCONFIRMED
        header = _UPLINK_HEADER.pack(kind, self.address, counter, os.urandom(4))
        return header + self._cipher.encrypt(header, frame, None)

    def unseal(self, uplink: bytes) -> bytes:
        try:
            return self._cipher.decrypt(uplink[: _UPLINK_HEADER.size], uplink[_UPLINK_HEADER.size :], None)
        except InvalidTag:
            raise PacketError("forged") from None

    def sign_reply(self, uplink: bytes, reply: Reply) -> bytes:
        header = _REPLY_HEADER.pack(reply.kind, self.address, reply.counter)
        tag = hmac.digest(self._reply_key, header + uplink[: _UPLINK_HEADER.size], hashlib.sha256)
        return header + tag[:TAG_BYTES]

    def read_reply(self, uplink: bytes, packet: bytes) -> Reply:
        if len(packet) == UPLINK_BYTES:
            raise PacketError("foreign")
        if len(packet) != REPLY_BYTES or packet[0] not in (Kind.STORED, Kind.STALE):
            raise PacketError("malformed")
        kind, address, counter = _REPLY_HEADER.unpack_from(packet)
        if address != self.address:
            raise PacketError("foreign")
        reply = Reply(Kind(kind), counter)
        if not hmac.compare_digest(packet, self.sign_reply(uplink, reply)):
            raise PacketError("forged")
        return reply

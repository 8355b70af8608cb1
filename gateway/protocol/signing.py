"""Ed25519 signatures on commands.

A Pi has no clock that can be trusted, so a command carries no time. It quotes a random challenge from the
device's `status` instead. The device forgets each challenge after ten minutes and at a restart, and the
commands that quote it expire with it.
"""

import base64
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from pulsegate.common.errors import InputError
from pulsegate.common.state_file import write_synced
from pulsegate.gateway.protocol.commands import Command, Identifier
from pulsegate.gateway.protocol.messages import DeviceId

SIGNATURE_CONTEXT = b"pulsegate/v1/command\n"
"""Signed ahead of each order, so that a signature made for another purpose never passes as a command."""


class Order(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the signature covers."""

    id: Identifier
    device: DeviceId
    challenge: Identifier
    body: Command


class SignedOrder(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    signature: bytes
    order: msgspec.Raw
    """The very bytes that were signed, which stay unparsed until the signature is known to be good."""

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        try:
            key.verify(self.signature, SIGNATURE_CONTEXT + bytes(self.order))
        except InvalidSignature:
            return False
        return True


def sign_command(key: Ed25519PrivateKey, command: Command, *, device: str, challenge: str, id: str) -> bytes:
    """The payload for a device's `command` topic. Its outcome appears in `status` under `id`."""
    order = msgspec.json.encode(Order(id=id, device=device, challenge=challenge, body=command))
    return msgspec.json.encode(SignedOrder(key.sign(SIGNATURE_CONTEXT + order), msgspec.Raw(order)))


def create_signing_key(path: Path) -> Ed25519PrivateKey:
    """Write a new key that only its owner can read. An existing file is never replaced."""
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.touch(0o600, exist_ok=False)
    write_synced(path, pem)
    return key


def load_signing_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read the signing key {path}: {error}") from error
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} holds no Ed25519 key")
    return key


def public_key_text(key: Ed25519PrivateKey) -> str:
    """The value of `hub_key` in a device's `[control]` section."""
    return base64.b64encode(key.public_key().public_bytes_raw()).decode()


def parse_public_key(text: str) -> Ed25519PublicKey:
    try:
        return Ed25519PublicKey.from_public_bytes(base64.b64decode(text, validate=True))
    except ValueError as error:
        raise ValueError("hub_key must be the 44 characters that `pulsegate hub enrol` wrote") from error

"""Decides which payloads on the `command` topic are commands for this device."""

import logging
import secrets
import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import msgspec

from pulsegate.gateway.protocol.commands import MAX_COMMAND_BYTES, Command, DropReason, OpenCommand
from pulsegate.gateway.protocol.signing import Order, SignedOrder, parse_public_key

CHALLENGE_TURN_S = 300.0
CHALLENGE_LIFE_S = 600.0
UNSIGNED_BURST = 200.0
UNSIGNED_PER_S = 20.0

log = logging.getLogger(__name__)
T = TypeVar("T")


class Admitted(NamedTuple):
    command: Command
    id: str | None
    """None on an unsigned command."""


class _Refusal(Exception):
    def __init__(self, reason: DropReason) -> None:
        self.reason = reason


class _Outline(msgspec.Struct):
    signature: bytes | None = None


@dataclass
class _Challenge:
    issued_s: float
    text: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    used_ids: set[str] = field(default_factory=set)


class CommandGate:
    """Safe to call from any thread. It stores nothing: a restart ends every challenge, so nothing replays."""

    def __init__(self, device: str, hub_key: str | None, clock: Callable[[], float]) -> None:
        self._device = device
        self._key = parse_public_key(hub_key) if hub_key else None
        self._clock = clock
        self._lock = threading.Lock()
        self._challenges = deque([_Challenge(clock())], maxlen=2)
        self._dropped: Counter[DropReason] = Counter()
        self._allowance, self._allowance_at_s = UNSIGNED_BURST, clock()

    @property
    def challenge(self) -> str | None:
        with self._lock:
            if self._clock() - self._challenges[-1].issued_s >= CHALLENGE_TURN_S:
                self._challenges.append(_Challenge(self._clock()))
            return self._challenges[-1].text if self._key else None

    @property
    def dropped(self) -> dict[DropReason, int]:
        with self._lock:
            return dict(self._dropped)

    def admit(self, payload: bytes) -> Admitted | None:
        """The command in a payload, or None after counting why it was dropped."""
        try:
            if len(payload) > MAX_COMMAND_BYTES:
                raise _Refusal("oversized")
            if _decode(payload, msgspec.json.Decoder(_Outline)).signature is None:
                return self._admit_unsigned(payload)
            return self._admit_signed(payload)
        except _Refusal as refusal:
            with self._lock:
                self._dropped[refusal.reason] += 1
            log.warning("dropped a command: %s", refusal.reason)
            return None

    def _admit_unsigned(self, payload: bytes) -> Admitted:
        command: Command = _decode(payload, msgspec.json.Decoder(Command))
        if not isinstance(command, OpenCommand):
            raise _Refusal("unsigned")
        with self._lock:
            now_s = self._clock()
            earned = (now_s - self._allowance_at_s) * UNSIGNED_PER_S
            self._allowance, self._allowance_at_s = min(UNSIGNED_BURST, self._allowance + earned), now_s
            if self._allowance < 1:
                raise _Refusal("flood")
            self._allowance -= 1
        return Admitted(command, None)

    def _admit_signed(self, payload: bytes) -> Admitted:
        signed = _decode(payload, msgspec.json.Decoder(SignedOrder))
        if self._key is None or not signed.is_signed_by(self._key):
            raise _Refusal("forged")
        order = _decode(signed.order, msgspec.json.Decoder(Order))
        if order.device != self._device:
            raise _Refusal("foreign")
        with self._lock:
            alive = {c.text: c for c in self._challenges if self._clock() - c.issued_s < CHALLENGE_LIFE_S}
            if order.challenge not in alive:
                raise _Refusal("expired")
            if order.id in alive[order.challenge].used_ids:
                raise _Refusal("replayed")
            alive[order.challenge].used_ids.add(order.id)
        return Admitted(order.body, order.id)


def _decode(payload: bytes | msgspec.Raw, decoder: "msgspec.json.Decoder[T]") -> T:
    try:
        return decoder.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _Refusal("malformed") from error

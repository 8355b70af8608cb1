"""A LoRaWAN network, and the stack that the two emulated modems share."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pulsegate.simulators.radios.air import time_on_air_s
from pulsegate.simulators.radios.terminal import TerminalModem

HEADER_BYTES = 13
JOIN_REQUEST_BYTES = 23
PAYLOAD_LIMITS = {"EU868": (51, 51, 51, 115, 242, 242), "US915": (11, 53, 125, 242)}
"""By data rate."""


@dataclass(frozen=True)
class Uplink:
    at_s: float
    port: int
    payload: bytes
    confirmed: bool


@dataclass
class Network:
    """Knows one device. Change `in_range` and `answers` at any time."""

    dev_eui: bytes
    app_key: bytes
    region: str = "EU868"
    join_eui: bytes = bytes(8)
    clock: Callable[[], float] = time.monotonic
    in_range: bool = True
    answers: bool = True
    """Whether acknowledgements and downlinks reach the device."""
    on_uplink: Callable[[Uplink], None] = lambda _: None
    downlinks: list[tuple[int, bytes]] = field(default_factory=list)
    """The queue of ports and payloads. Class A: one leaves after each uplink."""
    uplinks: list[Uplink] = field(default_factory=list)
    airtime: list[tuple[float, float]] = field(default_factory=list)
    """When the device transmitted and for how many seconds, heard or not."""


class LorawanModem(TerminalModem):
    """It starts as from the factory: adapting its data rate, and repeating what is not acknowledged."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.mac_reply_bytes = 0
        """Owed to the network: they take room from the next uplink."""
        self.busy_replies = 0
        """So many requests to transmit are refused as busy."""
        self.resets_while_sending = 0
        self.blocked_until_s = -math.inf
        """Its own duty-cycle timer."""
        self.received: tuple[int, bytes] | None = None
        """The downlink that followed the last uplink."""
        self.joined = False
        self.region = "EU868"
        self.uses_second_sub_band = False
        self.data_rate = 0
        self.adapts = True
        self.tries = 3
        self.identity = {"dev_eui": b"", "join_eui": b"", "app_key": b""}

    @property
    def room_bytes(self) -> int:
        return max(PAYLOAD_LIMITS[self.region][self.data_rate] - self.mac_reply_bytes, 0)

    @property
    def blocked_ms(self) -> int:
        return math.ceil(max(self.blocked_until_s - self.network.clock(), 0) * 1000)

    def reset(self) -> None:
        self.joined = False

    def is_busy(self) -> bool:
        self.busy_replies, was_busy = max(self.busy_replies - 1, 0), self.busy_replies > 0
        return was_busy

    def browns_out(self) -> bool:
        if not self.resets_while_sending:
            return False
        self.resets_while_sending -= 1
        self.reset()
        return True

    def join(self) -> bool:
        known = all(value == getattr(self.network, name) for name, value in self.identity.items())
        self.joined = self._radiate(JOIN_REQUEST_BYTES) and known
        return self.joined

    def uplink(self, port: int, payload: bytes, *, confirmed: bool) -> bool:
        """Whether an acknowledgement came."""
        network, self.received = self.network, None
        for _ in range(self.tries if confirmed else 1):
            length, self.mac_reply_bytes = HEADER_BYTES + self.mac_reply_bytes + len(payload), 0
            if self._radiate(length):
                if payload:
                    network.uplinks.append(uplink := Uplink(network.clock(), port, payload, confirmed))
                    network.on_uplink(uplink)
                downlink = network.downlinks.pop(0) if network.downlinks else None
                self.received = downlink if network.answers else None
                if confirmed and network.answers:
                    return True
            elif self.adapts:
                self.data_rate = 0
        return False

    def _radiate(self, length: int) -> bool:
        network = self.network
        spreading_factor = (12 if self.region == "EU868" else 10) - self.data_rate
        network.airtime.append((network.clock(), time_on_air_s(length, spreading_factor)))
        on_a_gateway_channel = self.region == "EU868" or self.uses_second_sub_band
        return network.in_range and self.region == network.region and on_a_gateway_channel

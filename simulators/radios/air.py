"""The air between point-to-point radios. Packets arrive at once, and never collide."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

RSSI_DBM = -87
SNR_DB = -3


def time_on_air_s(length: int, spreading_factor: int, bandwidth_khz: int = 125, preamble: int = 8) -> float:
    """Counts a packet out block by block, so that it is a check on the gateway's formula."""
    symbol_ms = (1 << spreading_factor) / bandwidth_khz
    header_and_crc_bits = 20 + 16
    bits_left = 8 * length + header_and_crc_bits - 4 * (spreading_factor - 2)
    symbols = preamble + 4.25 + 8
    while bits_left > 0:
        bits_left -= 4 * (spreading_factor - 2 if symbol_ms > 16 else spreading_factor)
        symbols += 5
    return symbols * symbol_ms / 1000


@dataclass(frozen=True)
class Tuning:
    """Radios hear each other only when all of this agrees."""

    frequency_khz: int
    spreading_factor: int
    bandwidth_khz: int
    network: str


@dataclass(frozen=True)
class Transmission:
    at_s: float
    airtime_s: float
    payload: bytes
    tuning: Tuning
    sender: object


class Station(Protocol):
    def hear(self, payload: bytes, tuning: Tuning) -> None: ...


class Air:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.stations: list[Station] = []
        self.log: list[Transmission] = []
        self.loses: Callable[[Transmission], bool] = lambda _: False
        self._clock = clock

    def transmit(self, sender: object, payload: bytes, tuning: Tuning, airtime_s: float = 0) -> None:
        transmission = Transmission(self._clock(), airtime_s, payload, tuning, sender)
        self.log.append(transmission)
        if not self.loses(transmission):
            for station in self.stations:
                if station is not sender:
                    station.hear(payload, tuning)

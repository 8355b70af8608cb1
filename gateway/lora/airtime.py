"""How long a packet occupies the air, and how much air each region allows."""

import math
from dataclasses import dataclass
from typing import Literal

Region = Literal["EU868", "US915"]


@dataclass(frozen=True)
class Limit:
    """At most `airtime_s` of transmission in any `window_s`."""

    window_s: float
    airtime_s: float


FAIR_USE = Limit(window_s=86400, airtime_s=30)
"""The Things Network's policy."""
ONE_PERCENT = Limit(window_s=3600, airtime_s=36)
EU868_SUB_BANDS_MHZ = {
    (863.0, 865.0): Limit(3600, 3.6),
    (865.0, 868.6): ONE_PERCENT,
    (868.7, 869.2): Limit(3600, 3.6),
    (869.4, 869.65): Limit(3600, 360),
    (869.7, 870.0): ONE_PERCENT,
}
# US915 has no duty cycle. 1% still leaves the channel to the neighbours and to other monitors.
US915_BAND_MHZ = {(902.0, 928.0): ONE_PERCENT}


@dataclass(frozen=True)
class Modulation:
    """Always with an explicit header, a CRC and coding rate 4/5."""

    spreading_factor: int
    bandwidth_khz: int = 125
    preamble_symbols: int = 8

    @property
    def symbol_s(self) -> float:
        return (1 << self.spreading_factor) / (1000 * self.bandwidth_khz)

    @property
    def is_low_rate(self) -> bool:
        """Symbols over 16 ms carry two bits fewer, to bear the crystal's drift."""
        return self.symbol_s > 0.016

    def airtime_s(self, packet_bytes: int) -> float:
        """Semtech's formula."""
        bits_per_block = 4 * (self.spreading_factor - 2 * self.is_low_rate)
        blocks = max(math.ceil((8 * packet_bytes - 4 * self.spreading_factor + 44) / bits_per_block), 0)
        return (self.preamble_symbols + 12.25 + 5 * blocks) * self.symbol_s


def channel_limit(region: Region, frequency_mhz: float, bandwidth_khz: int) -> Limit:
    """The limit of the sub-band that holds the whole channel."""
    bands = EU868_SUB_BANDS_MHZ if region == "EU868" else US915_BAND_MHZ
    half_width_mhz = bandwidth_khz / 2000
    for (low_mhz, high_mhz), limit in bands.items():
        if low_mhz + half_width_mhz <= frequency_mhz <= high_mhz - half_width_mhz:
            return limit
    choices = ", ".join(f"{low:g} to {high:g}" for low, high in bands)
    raise ValueError(
        f"frequency_mhz: a {bandwidth_khz} kHz channel at {frequency_mhz:g} MHz is not inside "
        f"a band of {region} ({choices} MHz)"
    )

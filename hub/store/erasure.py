"""Keeps a deleted person's data out, though their device and their card may still send it."""

import re

from msgspec import Struct

from pulsegate.gateway.protocol.lora_frame import LoraReport
from pulsegate.gateway.protocol.messages import Alarm
from pulsegate.gateway.protocol.wire import Message

_NAMING_FIELD = re.compile(rb'"(?:device|device_id|deviceName|dev_eui|devEui)"\s*:\s*"([^"]{1,64})"')
_EUI = re.compile(r"[0-9A-Fa-f]{16}")
NAMES_AT_MOST = 16


class Erasure(Struct, frozen=True):
    """What lies behind a name that was deleted, and enrolled again at `until_s`."""

    until_s: float
    streams: dict[str, int]
    """The last seq that the hub knew of each of the deleted person's streams."""

    def is_after(self, time_s: float, now_s: float) -> bool:
        """Never while the hub's clock stands before the enrolment: it has been set back then."""
        return time_s < self.until_s <= now_s

    def covers(self, content: Message | LoraReport, time_s: float, now_s: float) -> bool:
        """A slow clock can make the next person's message look that old, so an alarm needs more proof."""
        if not self.is_after(time_s, now_s):
            return False
        if isinstance(content, LoraReport):
            return True
        envelope, is_alarm = content.envelope, isinstance(content.body, Alarm)
        if envelope.stream not in self.streams:
            return envelope.time_synced and envelope.source == "live" and not is_alarm
        return envelope.time_synced or not is_alarm or envelope.seq <= self.streams[envelope.stream]


def names_in(topic: str, payload: bytes) -> set[str]:
    """The device names and DevEUIs that a message may be about, however malformed it is."""
    levels = topic.split("/")
    found = levels[2:3] if topic.startswith("pulsegate/") else levels[3:4]
    found += [name.decode(errors="replace") for name in _NAMING_FIELD.findall(payload)[:NAMES_AT_MOST]]
    return {*found, *(name.upper() for name in found if _EUI.fullmatch(name))}

"""What the drivers of all Bluetooth sensors share: the connection, the battery, and bad packets."""

import struct
from abc import ABC, abstractmethod

from pulsegate.sensors.bluetooth.profiles import BATTERY
from pulsegate.sensors.buses import Connected, Gatt, Lost, SensorError
from pulsegate.sensors.drivers.reports import Away, Note, Refusal, Report

FIRST_SEARCH_S = 10.0
LOW_BATTERY_PERCENT = 15
CHANGE_BATTERY = " Change it."
_BATTERY_EVERY_S = 600.0


class BluetoothDriver(ABC):
    poll_s = 0.05
    silence_s = float("inf")
    """A device that is connected, and sends nothing for this long, is connected afresh."""
    when_away = ""
    """What to do about a device that is not there. Empty for one that sleeps between readings."""

    def __init__(self, gatt: Gatt, address: str, now_s: float) -> None:
        self.due_s = self._heard_s = self._battery_due_s = now_s
        self._gatt, self._address = gatt, address
        self._characteristics: frozenset[str] = frozenset()
        self._missed_from_s = now_s + FIRST_SEARCH_S
        self._problem = ""

    def poll(self, now_s: float) -> list[Report]:
        self.due_s = now_s + self.poll_s
        reports: list[Report] = []
        for event in self._gatt.events():
            if isinstance(event, Connected):
                self._characteristics, self._problem = event.characteristics, ""
                self._heard_s = self._battery_due_s = now_s
                self._begin(event.characteristics)
                reports.append(Note("Connected."))
            elif isinstance(event, Lost):
                self._characteristics, self._problem, self._missed_from_s = frozenset(), event.problem, now_s
            elif event.characteristic == BATTERY:
                reports += [_battery_note(percent) for percent in event.data[:1]]
            else:
                try:
                    self._receive(reports, now_s, *event)
                except struct.error:
                    reports.append(
                        Refusal(f"{self._address} sent a broken packet: {event.data[:20].hex(' ')}")
                    )
        self._watch(reports, now_s)
        return reports

    @abstractmethod
    def _begin(self, characteristics: frozenset[str]) -> None:
        """Ask a device that has just connected for its data."""

    @abstractmethod
    def _receive(self, reports: list[Report], now_s: float, characteristic: str, data: bytes) -> None:
        """Set `_heard_s` for a packet that shows that the device is at work."""

    def _watch(self, reports: list[Report], now_s: float) -> None:
        if not self._characteristics:
            if self._problem:
                reports.append(Away(self._problem))
            elif self.when_away and now_s >= self._missed_from_s:
                reports.append(Away(f"{self._address} is not in reach. {self.when_away}"))
        elif now_s - self._heard_s > self.silence_s:
            raise SensorError(f"{self._address} is connected, but sends nothing. {self.when_away}")
        elif BATTERY in self._characteristics and now_s >= self._battery_due_s:
            self._gatt.read(BATTERY)
            self._battery_due_s = now_s + _BATTERY_EVERY_S


def _battery_note(percent: int) -> Note:
    return Note(f"Its battery is at {percent}%." + (CHANGE_BATTERY if percent <= LOW_BATTERY_PERCENT else ""))

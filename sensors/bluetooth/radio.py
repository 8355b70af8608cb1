"""The Bluetooth adapter: one scan that everything shares, and bleak's errors in plain words."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from bleak import BleakAdapter, BleakScanner
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData
from bleak.exc import BleakBluetoothNotAvailableError, BleakError

from pulsegate.sensors.bluetooth.profiles import HEART_RATE_SERVICE, OXIMETER_SERVICE, PRESSURE_SERVICE

SERVICES = [HEART_RATE_SERVICE, OXIMETER_SERVICE, PRESSURE_SERVICE]
RADIO_ERRORS = (BleakError, OSError, EOFError)
Listener = Callable[[BLEDevice, AdvertisementData], None]


class Radio:
    """BlueZ allows a program one scan at a time. It runs while anyone listens."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self._scanner: BleakScanner | None = None
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def listening(self, listener: Listener) -> AsyncIterator[None]:
        self._listeners.append(listener)
        try:
            await self._restart_scan()
            yield
        finally:
            self._listeners.remove(listener)
            if not self._listeners:
                await self._restart_scan()

    async def find(self, address: str, seconds: float) -> BLEDevice | None:
        # A program that was killed leaves its device connected, and then that no longer advertises.
        for device in await (await BleakAdapter.get()).get_connected_devices(SERVICES):
            if device.address.upper() == address.upper():
                return device
        found: asyncio.Queue[BLEDevice] = asyncio.Queue()

        def look(device: BLEDevice, _: AdvertisementData) -> None:
            if device.address.upper() == address.upper():
                found.put_nowait(device)

        async with self.listening(look):
            with suppress(TimeoutError):
                return await asyncio.wait_for(found.get(), seconds)
        return None

    async def _restart_scan(self) -> None:
        """A scan dies unnoticed when the adapter or bluetoothd does, so a running one is not trusted."""
        async with self._lock:
            scanner, self._scanner = self._scanner, None
            if scanner:
                with suppress(*RADIO_ERRORS):
                    await scanner.stop()
            if self._listeners:
                scanner = BleakScanner(self._tell)
                await scanner.start()
                self._scanner = scanner

    def _tell(self, device: BLEDevice, advertisement: AdvertisementData) -> None:
        for listener in self._listeners:
            listener(device, advertisement)


def explain(error: BaseException, address: str = "") -> str:
    text = str(error).casefold()
    if isinstance(error, BleakBluetoothNotAvailableError):
        return f"{error.args[0]} On a Pi, run: sudo rfkill unblock bluetooth"
    if isinstance(error, FileNotFoundError | ConnectionRefusedError) or "serviceunknown" in text:
        return "Bluetooth is not running. Run: sudo apt install bluez && sudo systemctl start bluetooth"
    if "accessdenied" in text:
        return "No permission to use Bluetooth. Run: sudo usermod -aG bluetooth $USER, and log in again."
    if any(word in text for word in ("authent", "authoriz", "encryption", "not paired")):
        return f"{address} needs pairing. Put it in pairing mode, and run: pulsegate bluetooth pair {address}"
    return f"Bluetooth failed for {address or 'the scan'}: {str(error) or type(error).__name__}"

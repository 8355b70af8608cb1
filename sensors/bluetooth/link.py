"""A `Gatt` on bleak. All links share one thread, so no driver ever waits for the radio."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache

from bleak import BleakClient, BleakScanner
from bleak.backends.device import BLEDevice
from bleak.exc import BleakError

from pulsegate.sensors.bluetooth.radio import Radio, explain
from pulsegate.sensors.buses import Connected, Lost, Value

SEARCH_S = 30.0
ANSWER_S = 20.0
RETRY_S = 1.0
MOST_WAITING_EVENTS = 4096
_Request = Callable[[BleakClient], Awaitable[None]]


@cache
def _shared() -> tuple[asyncio.AbstractEventLoop, Radio]:
    # These load the platform's backend now. Later, the import would hold up the sampling threads.
    BleakScanner(), BleakClient("")
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="bluetooth", daemon=True).start()
    return loop, Radio()


class Link:
    def __init__(self, address: str) -> None:
        self._address = address
        self._events: deque[Connected | Value | Lost] = deque(maxlen=MOST_WAITING_EVENTS)
        self._requests: asyncio.Queue[_Request | None] = asyncio.Queue()
        self._loop, self._radio = _shared()
        self._task = asyncio.run_coroutine_threadsafe(self._stay_connected(), self._loop)

    def events(self) -> list[Connected | Value | Lost]:
        return [self._events.popleft() for _ in range(len(self._events))]

    def subscribe(self, characteristic: str) -> None:
        self._ask(
            lambda client: client.start_notify(
                characteristic, lambda _, data: self._got(characteristic, data)
            )
        )

    def read(self, characteristic: str) -> None:
        async def read(client: BleakClient) -> None:
            with suppress(BleakError):  # Only extras are read, such as the battery, and some devices refuse.
                self._got(characteristic, await client.read_gatt_char(characteristic))

        self._ask(read)

    def write(self, characteristic: str, data: bytes) -> None:
        self._ask(lambda client: client.write_gatt_char(characteristic, data, response=True))

    def close(self) -> None:
        self._task.cancel()

    def _ask(self, request: _Request) -> None:
        self._loop.call_soon_threadsafe(self._requests.put_nowait, request)

    def _got(self, characteristic: str, data: bytearray) -> None:
        self._events.append(Value(characteristic, bytes(data)))

    async def _stay_connected(self) -> None:
        while True:
            try:
                if device := await self._radio.find(self._address, SEARCH_S):
                    await self._serve(device)
                self._events.append(Lost())
            except Exception as error:  # Whatever the stack throws, the next try may work.
                self._events.append(Lost(explain(error, self._address)))
            await asyncio.sleep(RETRY_S)

    async def _serve(self, device: BLEDevice) -> None:
        """Return when the device has gone."""
        self._requests = asyncio.Queue()
        requests = self._requests
        async with BleakClient(device, lambda _: requests.put_nowait(None), timeout=ANSWER_S) as client:
            self._events.append(
                Connected(frozenset(each.uuid for each in client.services.characteristics.values()))
            )
            while (request := await requests.get()) and client.is_connected:
                await asyncio.wait_for(request(client), ANSWER_S)

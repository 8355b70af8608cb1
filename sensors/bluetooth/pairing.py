"""Finding and pairing devices, for the commands that a person runs."""

import asyncio
from collections.abc import Coroutine
from typing import NamedTuple, TypeVar

from bleak import BleakClient
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData

from pulsegate.common.errors import InputError
from pulsegate.sensors.bluetooth import polar, profiles
from pulsegate.sensors.bluetooth.paired import Kind
from pulsegate.sensors.bluetooth.radio import RADIO_ERRORS, Radio, explain

_T = TypeVar("_T")
_ADVERTISED = {
    profiles.PRESSURE_SERVICE: "blood pressure",
    profiles.OXIMETER_SERVICE: "pulse oximeter",
    profiles.HEART_RATE_SERVICE: "heart rate",
}


class Sighting(NamedTuple):
    address: str
    name: str
    offers: str
    strength_dbm: int


def scan(seconds: float) -> list[Sighting]:
    """The sensors that advertise a known profile, the nearest first. None is connected."""
    seen: dict[str, Sighting] = {}

    def note(device: BLEDevice, advertisement: AdvertisementData) -> None:
        if offers := [
            words for service, words in _ADVERTISED.items() if service in advertisement.service_uuids
        ]:
            name = "".join(filter(str.isprintable, device.name or ""))
            seen[device.address] = Sighting(device.address, name, ", ".join(offers), advertisement.rssi)

    async def listen() -> None:
        async with Radio().listening(note):
            await asyncio.sleep(seconds)

    _run(listen())
    return sorted(seen.values(), key=lambda sighting: -sighting.strength_dbm)


def pair(address: str, seconds: float) -> Kind:
    """Connect, and see what it is. Only a cuff needs a bond, which the system then keeps."""

    async def connect() -> Kind:
        if not (device := await Radio().find(address, seconds)):
            raise InputError(
                f"{address} was not heard in {seconds:g} s. Wear a strap, or put a cuff in pairing mode, "
                "and close any app that uses it."
            )
        async with BleakClient(device) as client:
            offered = {each.uuid for each in client.services.characteristics.values()}
            if profiles.BLOOD_PRESSURE in offered:
                await _bond(client)
                return "cuff"
            if polar.CONTROL in offered and await _has_ecg(client):
                return "polar-h10"
            if offered & {profiles.OXIMETER_CONTINUOUS, profiles.OXIMETER_SPOT_CHECK}:
                return "oximeter"
            if profiles.HEART_RATE in offered:
                return "heart-rate"
        raise InputError(f"{address} has no standard profile for heart rate, SpO2 or blood pressure.")

    return _run(connect(), address)


async def _has_ecg(client: BleakClient) -> bool:
    """The second byte has a bit for each kind of measurement. Polar's optical sensors lack the first."""
    return any(features & 1 for features in (await client.read_gatt_char(polar.CONTROL))[1:2])


async def _bond(client: BleakClient) -> None:
    try:
        await client.pair()
    except NotImplementedError:
        pass  # macOS pairs by itself, when the cuff first asks.
    except RADIO_ERRORS as error:
        raise InputError(
            f"{client.address} refused to pair ({error}). Put it in pairing mode. If it shows a code, "
            f"start bluetoothctl, type `pair {client.address}` there, and then run this again."
        ) from error


def _run(work: Coroutine[None, None, _T], address: str = "") -> _T:
    try:
        return asyncio.run(work)
    except RADIO_ERRORS as error:
        raise InputError(explain(error, address)) from error

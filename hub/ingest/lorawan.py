"""Uplinks as The Things Stack and ChirpStack publish them, and the receipts that answer high alarms."""

import re
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from pulsegate.gateway.protocol.lora_frame import (
    LORAWAN_PORT,
    LoraReport,
    decode_frame,
    encode_receipt,
    make_report,
)

TOPIC_FILTERS = ("v3/+/devices/+/up", "application/+/device/+/event/up")
RECEIPT_FILTERS = ("v3/+/devices/+/down/push", "application/+/device/+/command/down")

Time = Annotated[datetime, Meta(tz=True)]


class Uplink(NamedTuple):
    dev_eui: str
    report: LoraReport
    """Its `device` is still the DevEUI."""

    def report_of(self, device: str) -> LoraReport:
        return msgspec.structs.replace(self.report, device=device)


class _Reception(Struct, rename="camel"):
    rssi: float | None = None
    snr: float | None = None
    ns_time: Time | None = None
    """ChirpStack's own clock, from its release 4.6. Its `time` is the radio gateway's, which nobody sets."""


class _ThingsIds(Struct):
    dev_eui: str


class _ThingsMessage(Struct):
    f_port: int = 0
    frm_payload: bytes = b""
    rx_metadata: list[_Reception] = []


class _ThingsUplink(Struct):
    end_device_ids: _ThingsIds
    uplink_message: _ThingsMessage
    received_at: Time | None = None


class _ChirpIds(Struct, rename="camel"):
    dev_eui: str


class _ChirpUplink(Struct, rename="camel"):
    device_info: _ChirpIds
    f_port: int = 0
    data: bytes = b""
    rx_info: list[_Reception] = []


def normal_eui(text: str) -> str:
    eui = re.sub(r"[\s:-]", "", text).upper()
    if not re.fullmatch(r"[0-9A-F]{16}", eui):
        raise ValueError("a DevEUI has 16 hexadecimal digits")
    return eui


def read_uplink(topic: str, payload: bytes, now_s: float) -> Uplink | None:
    """None for traffic on another port, such as MAC commands. Raises ValueError."""
    if topic.startswith("v3/"):
        things = msgspec.json.decode(payload, type=_ThingsUplink)
        eui, time, message = things.end_device_ids.dev_eui, things.received_at, things.uplink_message
        port, frame, receptions = message.f_port, message.frm_payload, message.rx_metadata
    else:
        chirp = msgspec.json.decode(payload, type=_ChirpUplink)
        eui = chirp.device_info.dev_eui
        time = next((each.ns_time for each in chirp.rx_info if each.ns_time), None)
        port, frame, receptions = chirp.f_port, chirp.data, chirp.rx_info
    if port != LORAWAN_PORT:
        return None
    best = max(receptions, key=lambda reception: reception.rssi or -999, default=_Reception())
    eui, time = normal_eui(eui), time or datetime.fromtimestamp(now_s, UTC)
    return Uplink(eui, make_report(eui, decode_frame(frame), time, rssi_dbm=best.rssi, snr_db=best.snr))


def receipt_for(topic: str, uplink: Uplink) -> tuple[str, bytes]:
    """The topic and payload that have the network server send the receipt after the device's next uplink."""
    receipt = encode_receipt(uplink.report)
    if topic.startswith("v3/"):
        downlink = {"f_port": LORAWAN_PORT, "frm_payload": receipt, "priority": "NORMAL"}
        return f"{topic.removesuffix('/up')}/down/push", msgspec.json.encode({"downlinks": [downlink]})
    downlink = {"devEui": uplink.dev_eui.lower(), "confirmed": False, "fPort": LORAWAN_PORT, "data": receipt}
    return f"{topic.removesuffix('/event/up')}/command/down", msgspec.json.encode(downlink)

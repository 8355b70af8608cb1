"""Uplinks as The Things Stack and ChirpStack publish them."""

import re
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from pulsegate.gateway.protocol.lora_frame import LORAWAN_PORT, LoraReport, decode_frame, make_report

TOPIC_FILTERS = ("v3/+/devices/+/up", "application/+/device/+/event/up")

Time = Annotated[datetime, Meta(tz=True)]


class Uplink(NamedTuple):
    dev_eui: str
    report: LoraReport
    """Its `device` is still the DevEUI."""


class _Reception(Struct):
    rssi: float | None = None
    snr: float | None = None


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
    time: Time | None = None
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
        eui, time = chirp.device_info.dev_eui, chirp.time
        port, frame, receptions = chirp.f_port, chirp.data, chirp.rx_info
    if port != LORAWAN_PORT:
        return None
    best = max(receptions, key=lambda reception: reception.rssi or -999, default=_Reception())
    eui, time = normal_eui(eui), time or datetime.fromtimestamp(now_s, UTC)
    return Uplink(eui, make_report(eui, decode_frame(frame), time, rssi_dbm=best.rssi, snr_db=best.snr))
